// An init that names a job, in a process that is a PE already or is becoming one.
// Both calls are collective among the processes that `args` name, so that all get the verdict.
#pragma once

#include <isomem/component/runtime.h>

namespace isomem::runtime {

// Throws unless they are the PEs of `job`, each with its rank.
void require_same_job(const isomem_job& job, const isomem_runtime_args& args);

// Always throws, as does the init of each of the others.
void refuse_second_pe(const isomem_runtime_args& args);

}  // namespace isomem::runtime
