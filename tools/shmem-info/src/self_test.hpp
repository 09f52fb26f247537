// shmem-info --self-test: moves data over every route of a job, and checks what arrives.
#pragma once

#include <ostream>

namespace isomem::info {

// Every PE of the job calls this. PE 0 prints the report to `out`, and each PE prints its own
// failures to `errors`. Returns whether all checks passed on all PEs.
bool run_self_test(std::ostream& out, std::ostream& errors);

}  // namespace isomem::info
