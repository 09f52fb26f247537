// Checks every route of a job, for someone who has hardware that Isomem has not met.
#pragma once

#include <ostream>

namespace isomem::info {

// Collective over the job that the launcher started. PE 0 prints the report, and each PE its own
// failures to `errors`. Returns whether all checks passed on all PEs.
bool run_self_test(std::ostream& out, std::ostream& errors);

}  // namespace isomem::info
