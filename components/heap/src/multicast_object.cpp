// The driver's multicast calls.
#include <map>
#include <optional>

#include "vmm.hpp"

namespace isomem::heap {
namespace {

class CudaMulticast final : public MulticastObject {
 public:
  CudaMulticast(const isomem_heap_config& config, MulticastShape shape)
      : gpu_(config), sharing_(config) {
    const auto scope = gpu_.enter();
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
    const auto scope = gpu_.enter();
    CUmemGenericAllocationHandle handle = 0;
    ISOMEM_CU(cuMulticastCreate, &handle, &properties_);
    object_.emplace(gpu_, sharing_, handle);
  }

  void import_from(const Descriptor& descriptor, const Ticket& ticket) {
    const auto scope = gpu_.enter();
    object_.emplace(gpu_, sharing_, sharing_.import_handle(descriptor, ticket));
  }

  Descriptor export_descriptor() const override { return object_->export_descriptor(); }
  Ticket export_ticket() const override { return object_->export_ticket(); }
  char* address() const override { return object_->address(); }

  void join() override {
    const auto scope = gpu_.enter();
    ISOMEM_CU(cuMulticastAddDevice, object_->handle(), gpu_.device());
  }

  void map() override {
    const auto scope = gpu_.enter();
    CUdeviceptr start = 0;
    ISOMEM_CU(cuMemAddressReserve, &start, properties_.size, alignment_, 0, 0);
    reservation_.emplace(gpu_, start, properties_.size);
    object_->map(host_pointer(start), properties_.size);
  }

  void bind(const isomem_region& region) override {
    const auto scope = gpu_.enter();
    ISOMEM_CU(cuMulticastBindAddr, object_->handle(), region.offset,
              support::device_pointer(region.address), region.bytes, 0);
    bound_.emplace(region.offset, region.bytes);
  }

  void unbind(uint64_t offset) final {
    const auto entry = bound_.extract(offset);
    if (entry.empty()) return;
    gpu_.release([&] {
      ISOMEM_CU_TRY(cuMulticastUnbind, object_->handle(), gpu_.device(), offset, entry.mapped());
    });
  }

 private:
  uint64_t granularity(CUmulticastGranularity_flags which) const {
    size_t bytes = 0;
    ISOMEM_CU(cuMulticastGetGranularity, &bytes, &properties_, which);
    return bytes;
  }

  Gpu gpu_;
  HandleSharing sharing_;
  CUmulticastObjectProp properties_{};
  uint64_t alignment_ = 0;
  std::optional<VmmReservation> reservation_;
  std::optional<VmmMemory> object_;
  std::map<uint64_t, uint64_t> bound_;  // Sizes by offset; the driver wants them again to unbind.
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
                                                  const Ticket& ticket) {
  auto object = std::make_unique<CudaMulticast>(config, shape);
  object->import_from(descriptor, ticket);
  return object;
}

}  // namespace isomem::heap
