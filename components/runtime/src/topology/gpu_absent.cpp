// The functions of gpu.hpp in a build without the CUDA Toolkit.
#include <isomem/support/error.hpp>

#include "topology/gpu.hpp"

namespace isomem::runtime {

std::unique_ptr<Gpu> open_gpu(const isomem_services&) { support::throw_built_without_cuda(); }

void require_fabric_handles(const Gpu&) {
  throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED, "there is no GPU");
}

}  // namespace isomem::runtime
