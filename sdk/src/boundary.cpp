#include "boundary.hpp"

#include <cstdio>
#include <cstdlib>

#include "process.hpp"

namespace isomem::sdk {

int report_failure(const char* call) noexcept {
  isomem_error error;
  const isomem_status status = support::to_status(&error, [] { throw; });
  // The runtime has told of the failure itself, and this is only its echo.
  if (status == ISOMEM_ERROR_PEER_FAILED && job_is_ending()) end_job(EXIT_FAILURE);
  const isomem_runtime_view* view = bootstrapped_view_or_null();
  if (view != nullptr) {
    std::fprintf(stderr, "isomem: PE %d: error: %s: %s\n", view->my_pe, call, error.message);
  } else {
    std::fprintf(stderr, "isomem: error: %s: %s\n", call, error.message);
  }
  return status;
}

void end_job_for_failure(const char* call) noexcept {
  report_failure(call);
  end_job(EXIT_FAILURE);
}

}  // namespace isomem::sdk
