// Counts the real GPUs, and sets up virtual ones.
#pragma once

#include "process.hpp"

namespace isomem::run {

// Returns zero if there is no driver. It asks in a child process, because the driver starts threads
// and does not work after a fork.
int count_gpus(const Environment& environment);

// Makes programs with this environment see `count` GPUs, if there are fewer real ones.
void show_virtual_gpus(int count, Environment& environment);

}  // namespace isomem::run
