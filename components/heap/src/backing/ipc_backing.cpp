// GPU memory by cuMemAlloc, shared by legacy CUDA IPC. The driver picks every address.
#include <bit>
#include <isomem/support/cuda/memory.hpp>

#include "backing/backing.hpp"
#include "backing/cuda_context.hpp"

namespace isomem::heap {
namespace {

class IpcMemory final : public OwnMemory {
 public:
  IpcMemory(const CudaContext& context, uint64_t bytes)
      : context_(context), memory_(support::allocate_device_memory(context, bytes)) {}

  char* address() const override { return memory_.get(); }

  ShareableHandle export_handle() const override {
    const DriverScope scope(context_);
    CUipcMemHandle handle{};
    ISOMEM_CU(cuIpcGetMemHandle, &handle, device_pointer(address()));
    return std::bit_cast<ShareableHandle>(handle);
  }

 private:
  CudaContext context_;
  support::CudaMemory memory_;
};

class IpcMapping final : public Mapping {
 public:
  IpcMapping(const CudaContext& context, const ShareableHandle& shareable) {
    const DriverScope scope(context);
    CUdeviceptr mapped = 0;
    ISOMEM_CU(cuIpcOpenMemHandle, &mapped, std::bit_cast<CUipcMemHandle>(shareable),
              CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    memory_ = {plain_pointer(mapped), {context, [](char* done) {
                                         ISOMEM_CU_TRY(cuIpcCloseMemHandle, device_pointer(done));
                                       }}};
  }

  char* address() const override { return memory_.get(); }

 private:
  support::CudaMemory memory_;
};

class IpcBacking final : public Backing {
 public:
  explicit IpcBacking(const isomem_heap_config& config) : context_(context_of(config)) {}

  const char* name() const override { return "legacy CUDA IPC"; }
  bool maps_in_place() const override { return false; }
  std::unique_ptr<Mapping> reserve(char*, uint64_t) override { return nullptr; }

  std::unique_ptr<OwnMemory> commit(const Placement& place) override {
    return std::make_unique<IpcMemory>(context_, place.bytes);
  }

  std::unique_ptr<Mapping> map_peer(const Placement&, const Descriptor&,
                                    const ShareableHandle& shareable) override {
    return std::make_unique<IpcMapping>(context_, shareable);
  }

 private:
  CudaContext context_;
};

}  // namespace

std::unique_ptr<Backing> make_ipc_backing(const isomem_heap_config& config) {
  return std::make_unique<IpcBacking>(config);
}

}  // namespace isomem::heap
