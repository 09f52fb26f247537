// How many GPUs the PEs will see.
#pragma once

#include "process.hpp"

namespace isomem::run {

// Zero with no driver. A child asks, since the driver starts threads and does not survive fork.
int count_gpus(const Environment& environment);

}  // namespace isomem::run
