// GPU memory from CUDA's virtual memory management (VMM). Each step is one allocation, shared by
// file descriptor within a host and by fabric handle across hosts.
#include <isomem/support/cuda/memory.hpp>
#include <isomem/support/fail.hpp>

#include "backing/vmm.hpp"
#include "units.hpp"

namespace isomem::heap {
namespace {

class VmmBacking final : public Backing {
 public:
  explicit VmmBacking(const isomem_heap_config& config)
      : context_(context_of(config)), sharing_(config) {
    properties_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties_.requestedHandleTypes = sharing_.type();
    properties_.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties_.location.id = context_.device().handle();
    properties_.allocFlags.gpuDirectRDMACapable =
        context_.device().has(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED) ? 1 : 0;

    const DriverScope scope(context_);
    size_t granularity = 0;
    if (!context_.device().supports_shared_vmm() ||
        ISOMEM_CU_TRY(cuMemGetAllocationGranularity, &granularity, &properties_,
                      CU_MEM_ALLOC_GRANULARITY_MINIMUM) != CUDA_SUCCESS ||
        granularity > kPageBytes) {
      throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED,
                           "the GPU cannot share memory through CUDA VMM in 2 MiB pages");
    }
  }

  const char* name() const override {
    return sharing_.by_descriptor() ? "CUDA VMM" : "CUDA VMM with fabric handles";
  }
  bool shares_by_descriptor() const override { return sharing_.by_descriptor(); }

  std::unique_ptr<Mapping> reserve(char* hint, uint64_t bytes) override {
    const DriverScope scope(context_);
    CUdeviceptr address = 0;
    const CUresult result =
        ISOMEM_CU_TRY(cuMemAddressReserve, &address, bytes, kPageBytes, device_pointer(hint), 0);
    if (result == CUDA_ERROR_OUT_OF_MEMORY || result == CUDA_ERROR_INVALID_VALUE) return nullptr;
    support::check_cuda(result, "cuMemAddressReserve");
    return std::make_unique<VmmReservation>(context_, address, bytes);
  }

  std::unique_ptr<OwnMemory> commit(const Placement& place) override {
    const DriverScope scope(context_);
    CUmemGenericAllocationHandle handle = 0;
    support::check_allocation(ISOMEM_CU_TRY(cuMemCreate, &handle, place.bytes, &properties_, 0),
                              "cuMemCreate", place.bytes);
    return own(handle, place);
  }

  std::unique_ptr<Mapping> map_peer(const Placement& place, const Descriptor& descriptor,
                                    const ShareableHandle& shareable) override {
    const DriverScope scope(context_);
    return own(sharing_.import_handle(descriptor, shareable), place);
  }

  uint64_t user_allocation_bytes(char* buffer, Sharing sharing) const override {
    const auto refuse = [&](const std::string& cause) {
      support::fail(ISOMEM_ERROR_INVALID_VALUE, "the memory at {} {}", address_text(buffer), cause);
    };
    const DriverScope scope(context_);
    CUmemGenericAllocationHandle handle = 0;
    if (ISOMEM_CU_TRY(cuMemRetainAllocationHandle, &handle, buffer) != CUDA_SUCCESS) {
      refuse("was not mapped by cuMemMap from an allocation of cuMemCreate");
    }
    const VmmMemory retained(context_, sharing_, handle);
    CUmemAllocationProp theirs{};
    ISOMEM_CU(cuMemGetAllocationPropertiesFromHandle, &theirs, handle);
    if (theirs.location.type != CU_MEM_LOCATION_TYPE_DEVICE ||
        theirs.location.id != context_.device().handle()) {
      refuse(fmt::format("is not on this PE's GPU, device {}", context_.device().handle()));
    }
    if (sharing == Sharing::kWithPeers && (theirs.requestedHandleTypes & sharing_.type()) == 0) {
      refuse(fmt::format("cannot be shared with peers: its requestedHandleTypes must include {}",
                         sharing_.type_name()));
    }
    CUdeviceptr start = 0;
    size_t bytes = 0;
    ISOMEM_CU(cuMemGetAddressRange, &start, &bytes, device_pointer(buffer));
    if (plain_pointer(start) != buffer) {
      refuse(fmt::format("is inside an allocation, which can only be mapped whole, from {:#x}",
                         start));
    }
    if (bytes % kPageBytes != 0) refuse("is not a whole number of 2 MiB pages");
    return bytes;
  }

  std::unique_ptr<OwnMemory> map_user_allocation(const Placement& place, char* buffer) override {
    const DriverScope scope(context_);
    CUmemGenericAllocationHandle handle = 0;
    ISOMEM_CU(cuMemRetainAllocationHandle, &handle, buffer);
    return own(handle, place);
  }

 private:
  std::unique_ptr<VmmMemory> own(CUmemGenericAllocationHandle handle, const Placement& place) {
    auto memory = std::make_unique<VmmMemory>(context_, sharing_, handle);
    memory->map(place.address, place.bytes);
    return memory;
  }

  CudaContext context_;
  HandleSharing sharing_;
  CUmemAllocationProp properties_{};
};

}  // namespace

std::unique_ptr<Backing> make_vmm_backing(const isomem_heap_config& config) {
  return std::make_unique<VmmBacking>(config);
}

}  // namespace isomem::heap
