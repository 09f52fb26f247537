// For a build without the CUDA Toolkit.
#include <isomem/support/error.hpp>

#include "topology/gpu.hpp"

namespace isomem::runtime {

bool has_current_context() { return false; }

std::unique_ptr<Gpu> open_gpu(const isomem_services&) {
  throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED, "this build of Isomem has no CUDA support");
}

void require_fabric_handles(const Gpu&) {
  throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED, "there is no GPU");
}

}  // namespace isomem::runtime
