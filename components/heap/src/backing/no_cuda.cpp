// The GPU backings, in a build without the CUDA Toolkit.
#include <isomem/support/cuda/availability.hpp>

#include "backing/backing.hpp"

namespace isomem::heap {

std::unique_ptr<Backing> make_vmm_backing(const isomem_heap_config&) {
  support::throw_built_without_cuda();
}
std::unique_ptr<Backing> make_ipc_backing(const isomem_heap_config&) {
  support::throw_built_without_cuda();
}
std::unique_ptr<Backing> make_registered_backing(const isomem_heap_config&) {
  support::throw_built_without_cuda();
}

}  // namespace isomem::heap
