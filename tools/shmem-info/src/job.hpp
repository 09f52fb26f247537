// shmem-info --job: prints what each PE of a running job is doing.
#pragma once

#include <ostream>

namespace isomem::info {

// `pid` is one of the job's PEs, or a process that started one. Throws if it is neither.
void print_job(std::ostream& out, int pid);

}  // namespace isomem::info
