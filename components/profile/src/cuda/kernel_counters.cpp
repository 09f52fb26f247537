// The GPU memory in which kernels count their traffic, and the copies that read it.
#include <algorithm>
#include <cstring>
#include <isomem/support/cuda/memory.hpp>

#include "cuda/side_stream.hpp"
#include "record/gpu.hpp"

namespace isomem::profile {
namespace {

// Only a kernel can read %globaltimer, the clock of the kernels' timestamps.
constexpr const char* kClockKernel = R"(
.version 7.0
.target sm_80
.address_size 64
.visible .entry read_clock(.param .u64 to) {
  .reg .u64 %address, %time;
  ld.param.u64 %address, [to];
  mov.u64 %time, %globaltimer;
  st.u64 [%address], %time;
  ret;
})";

class CudaKernelCounters final : public KernelCounters {
 public:
  CudaKernelCounters(void* context, int pes, uint64_t arrivals)
      : context_(context),
        pes_(pes),
        side_(context_),
        staging_(support::allocate_pinned_memory(context_, kStagingBytes)) {
    const support::DriverScope scope(context_);
    const size_t peer_bytes = pes_ * sizeof(isomem_peer_traffic);
    const size_t bytes = sizeof layout_ + peer_bytes + arrivals * sizeof(isomem_arrival);
    memory_ = support::allocate_device_memory(context_, bytes);
    char* const peers = memory_.get() + sizeof layout_;
    layout_ = {reinterpret_cast<isomem_peer_traffic*>(peers),
               reinterpret_cast<isomem_arrival*>(peers + peer_bytes), arrivals};
    const CUdeviceptr start = support::device_pointer(memory_.get());
    ISOMEM_CU(cuMemsetD8Async, start, 0, bytes, side_.get());
    ISOMEM_CU(cuMemcpyHtoDAsync, start, &layout_, sizeof layout_, side_.get());
    side_.synchronize();
    support::ignore_errors([&] { module_ = support::load_module(context_, kClockKernel); });
    if (module_) read_clock_ = support::find_kernel(module_, "read_clock");
  }

  isomem_traffic* traffic() override { return reinterpret_cast<isomem_traffic*>(memory_.get()); }

  std::optional<ClockOffset> compare_with_host() override {
    if (read_clock_ == nullptr) return std::nullopt;
    const support::DriverScope scope(context_);
    return side_.compare_with_host(
        [&] { support::launch_kernel(read_clock_, 1, 1, side_.get(), staging_.get()); },
        [&] { return *reinterpret_cast<const volatile int64_t*>(staging_.get()); });
  }

  isomem_traffic read_totals() override { return read(traffic(), 1)[0]; }
  std::vector<isomem_peer_traffic> read_peers() override { return read(layout_.peers, pes_); }
  std::vector<isomem_arrival> read_arrivals(uint64_t first, uint64_t end) override {
    return read(layout_.arrivals + first, end - first);
  }

 private:
  // Reads go through a pinned buffer, because a copy to pageable memory blocks with no timeout.
  static constexpr size_t kStagingBytes = 1 << 20;

  template <class Item>
  std::vector<Item> read(const Item* from, size_t count) {
    const support::DriverScope scope(context_);
    std::vector<Item> items(count);
    for (size_t at = 0; at < count; at += kStagingBytes / sizeof(Item)) {
      const size_t bytes = std::min(count - at, kStagingBytes / sizeof(Item)) * sizeof(Item);
      ISOMEM_CU(cuMemcpyDtoHAsync, staging_.get(), support::device_pointer(from + at), bytes,
                side_.get());
      side_.synchronize();
      std::memcpy(&items[at], staging_.get(), bytes);
    }
    return items;
  }

  support::CudaContext context_;
  size_t pes_;
  SideStream side_;
  support::CudaMemory staging_;
  support::CudaMemory memory_;
  isomem_traffic layout_{};
  support::CudaModule module_;
  CUfunction read_clock_ = nullptr;  // Null if the driver cannot compile PTX.
};

}  // namespace

std::unique_ptr<KernelCounters> make_kernel_counters(void* context, int pes, uint64_t arrivals) {
  return std::make_unique<CudaKernelCounters>(context, pes, arrivals);
}

uint64_t identify_gpu(void* context) {
  if (context == nullptr) return 0;
  return std::hash<std::string>()(support::CudaContext(context).device().uuid()) | 1;
}

}  // namespace isomem::profile
