// System memory that is registered with CUDA, so that kernels reach it at the CPU's addresses.
#include <isomem/support/cuda/memory.hpp>

#include "backing/cuda_context.hpp"
#include "backing/memfd_backing.hpp"

namespace isomem::heap {
namespace {

// Keeps a mapping registered with CUDA.
template <class Kind>
class Registered : public Kind {
 public:
  Registered(const CudaContext& context, std::unique_ptr<Kind> inner, uint64_t bytes)
      : inner_(std::move(inner)),
        registration_(context, inner_->address(), bytes, CU_MEMHOSTREGISTER_PORTABLE) {}

  char* address() const override { return inner_->address(); }

 protected:
  Kind& inner() const { return *inner_; }

 private:
  std::unique_ptr<Kind> inner_;
  support::HostRegistration registration_;
};

class RegisteredMemory final : public Registered<OwnMemory> {
 public:
  using Registered::Registered;
  Descriptor export_descriptor() const override { return inner().export_descriptor(); }
  void keep_for_peers() override { inner().keep_for_peers(); }
};

class RegisteredBacking final : public MemfdBacking {
 public:
  explicit RegisteredBacking(const isomem_heap_config& config) : context_(context_of(config)) {
    if (!context_.device().has(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM)) {
      throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED,
                           "the GPU cannot reach system memory at the CPU's addresses");
    }
  }

  const char* name() const override { return "memfd, registered with CUDA"; }

  // cudaMemcpy rejects a range that spans two registrations.
  bool blocks_span_steps() const override { return false; }

  std::unique_ptr<OwnMemory> commit(const Placement& place) override {
    return std::make_unique<RegisteredMemory>(context_, MemfdBacking::commit(place), place.bytes);
  }

  std::unique_ptr<Mapping> map_peer(const Placement& place, const Descriptor& descriptor,
                                    const ShareableHandle& shareable) override {
    return std::make_unique<Registered<Mapping>>(
        context_, MemfdBacking::map_peer(place, descriptor, shareable), place.bytes);
  }

 private:
  CudaContext context_;
};

}  // namespace

std::unique_ptr<Backing> make_registered_backing(const isomem_heap_config& config) {
  return std::make_unique<RegisteredBacking>(config);
}

}  // namespace isomem::heap
