// An NVLS multicast object, through the CUDA driver.
#include <map>
#include <optional>

#include "backing/vmm.hpp"
#include "units.hpp"

namespace isomem::heap {
namespace {

class CudaMulticast final : public MulticastObject {
 public:
  CudaMulticast(const isomem_heap_config& config, MulticastShape shape)
      : context_(context_of(config)), sharing_(config) {
    const DriverScope scope(context_);
    properties_.numDevices = shape.members;
    properties_.size = shape.bytes;
    properties_.handleTypes = sharing_.type();
    if (granularity(CU_MULTICAST_GRANULARITY_MINIMUM) > kPageBytes) {
      throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED, "the GPU cannot multicast 2 MiB pages");
    }
    alignment_ = granularity(CU_MULTICAST_GRANULARITY_RECOMMENDED);
    properties_.size = round_up(shape.bytes, alignment_);
  }
  ~CudaMulticast() override {
    while (!bound_.empty()) unbind(bound_.begin()->first);
  }

  void create() {
    const DriverScope scope(context_);
    CUmemGenericAllocationHandle handle = 0;
    ISOMEM_CU(cuMulticastCreate, &handle, &properties_);
    object_.emplace(context_, sharing_, handle);
  }

  void import_from(const Descriptor& descriptor, const ShareableHandle& shareable) {
    const DriverScope scope(context_);
    object_.emplace(context_, sharing_, sharing_.import_handle(descriptor, shareable));
  }

  Descriptor export_descriptor() const override { return object_->export_descriptor(); }
  ShareableHandle export_handle() const override { return object_->export_handle(); }
  char* address() const override { return object_->address(); }

  void join() override {
    const DriverScope scope(context_);
    ISOMEM_CU(cuMulticastAddDevice, object_->handle(), context_.device().handle());
  }

  void map() override {
    const DriverScope scope(context_);
    CUdeviceptr start = 0;
    ISOMEM_CU(cuMemAddressReserve, &start, properties_.size, alignment_, 0, 0);
    reservation_.emplace(context_, start, properties_.size);
    object_->map(plain_pointer(start), properties_.size);
  }

  void bind(const isomem_region& region) override {
    const DriverScope scope(context_);
    ISOMEM_CU(cuMulticastBindAddr, object_->handle(), region.offset, device_pointer(region.address),
              region.bytes, 0);
    bound_.emplace(region.offset, region.bytes);
  }

  void unbind(uint64_t offset) final {
    const auto entry = bound_.extract(offset);
    if (entry.empty()) return;
    release_vmm(context_, [&] {
      ISOMEM_CU_TRY(cuMulticastUnbind, object_->handle(), context_.device().handle(), offset,
                    entry.mapped());
    });
  }

 private:
  uint64_t granularity(CUmulticastGranularity_flags which) const {
    size_t bytes = 0;
    ISOMEM_CU(cuMulticastGetGranularity, &bytes, &properties_, which);
    return bytes;
  }

  CudaContext context_;
  HandleSharing sharing_;
  CUmulticastObjectProp properties_{};
  uint64_t alignment_ = 0;
  std::optional<VmmReservation> reservation_;
  std::optional<VmmMemory> object_;
  std::map<uint64_t, uint64_t> bound_;  // Sizes by offset, which cuMulticastUnbind needs.
};

}  // namespace

std::unique_ptr<MulticastObject> create_multicast(const isomem_heap_config& config,
                                                  MulticastShape shape) {
  auto object = std::make_unique<CudaMulticast>(config, shape);
  object->create();
  return object;
}

std::unique_ptr<MulticastObject> import_multicast(const isomem_heap_config& config,
                                                  MulticastShape shape,
                                                  const Descriptor& descriptor,
                                                  const ShareableHandle& shareable) {
  auto object = std::make_unique<CudaMulticast>(config, shape);
  object->import_from(descriptor, shareable);
  return object;
}

}  // namespace isomem::heap
