// Checks an init with explicit bootstrap arguments in a process that is, or is becoming, a PE. Both
// calls are collective over the processes that `args` name, so that all get the same result.
#pragma once

#include <isomem/component/runtime.h>

namespace isomem::runtime {

// Throws unless those processes are exactly the PEs of `job`, with the same ranks.
void require_same_job(const isomem_job& job, const isomem_runtime_args& args);

// For a second thread that is in init at the same time. It makes that init fail on every process.
void refuse_second_pe(const isomem_runtime_args& args);

}  // namespace isomem::runtime
