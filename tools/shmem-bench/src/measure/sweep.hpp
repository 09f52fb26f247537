// Measures every operation, form and size that the options ask for, within one job.
#pragma once

#include "job.hpp"
#include "options.hpp"
#include "output/results.hpp"

namespace isomem::bench {

// Collective. Every PE adds the same series to `results`. After each series, PE 0 prints it and
// calls `save`. `stage` is the prefix of the progress lines, such as "job 1 of 2: ".
void sweep(Job& job, const Options& options, const std::string& stage, Results& results,
           const std::function<void()>& save);

}  // namespace isomem::bench
