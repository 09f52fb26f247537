// The GPU backings, in a build without the CUDA Toolkit.
#include <isomem/support/error.hpp>

#include "backing/backing.hpp"

namespace isomem::heap {
namespace {

[[noreturn]] void refuse_gpu() {
  throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED,
                       "this build of Isomem has no CUDA support, so no GPU can reach its heap");
}

}  // namespace

std::unique_ptr<Backing> make_vmm_backing(const isomem_heap_config&) { refuse_gpu(); }
std::unique_ptr<Backing> make_ipc_backing(const isomem_heap_config&) { refuse_gpu(); }
std::unique_ptr<Backing> make_registered_backing(const isomem_heap_config&) { refuse_gpu(); }

}  // namespace isomem::heap
