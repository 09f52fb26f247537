#include "bus.hpp"

#include <cstdio>
#include <cstring>

#include "controls.hpp"
#ifdef ISOMEM_WITH_CUDA
#include <isomem/support/cuda_driver.hpp>
#endif

namespace soft_nic {

#ifdef ISOMEM_WITH_CUDA

// By copy engine, so that it works while kernels wait for the NIC.
class GpuCopier {
 public:
  static bool is_needed_for(void* address) {
    unsigned type = 0;
    return isomem::support::cuda_driver_is_loaded() &&
           ISOMEM_CU_TRY(cuPointerGetAttribute, &type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                         isomem::support::device_pointer(address)) == CUDA_SUCCESS &&
           type == CU_MEMORYTYPE_DEVICE;
  }

  GpuCopier() {
    ISOMEM_CU(cuCtxGetCurrent, &context_);
    ISOMEM_CU(cuStreamCreate, &stream_, CU_STREAM_NON_BLOCKING);
    ISOMEM_CU(cuMemHostAlloc, &staging_, controls.max_message_bytes, 0);
  }
  ~GpuCopier() {  // NOLINT(bugprone-exception-escape): the driver has been found by now.
    ISOMEM_CU_TRY(cuStreamDestroy, stream_);
    ISOMEM_CU_TRY(cuMemFreeHost, staging_);
  }

  void copy(void* to, const void* from, size_t bytes, bool is_write) {
    using isomem::support::device_pointer;
    const isomem::support::ContextScope scope(context_);
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;  // The program may be capturing.
    ISOMEM_CU(cuThreadExchangeStreamCaptureMode, &mode);
    if (is_write) {
      ISOMEM_CU(cuMemcpyHtoDAsync, device_pointer(to), std::memcpy(staging_, from, bytes), bytes,
                stream_);
    } else {
      ISOMEM_CU(cuMemcpyDtoHAsync, staging_, device_pointer(from), bytes, stream_);
    }
    // It fails once a kernel has trapped or the process is leaving, which a NIC would not notice.
    if (ISOMEM_CU_TRY(cuStreamSynchronize, stream_) == CUDA_SUCCESS && !is_write) {
      std::memcpy(to, staging_, bytes);
    }
    ISOMEM_CU_TRY(cuThreadExchangeStreamCaptureMode, &mode);
  }

 private:
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
  void* staging_ = nullptr;
};

#else

class GpuCopier {
 public:
  static bool is_needed_for(void*) { return false; }
  void copy(void*, const void*, size_t, bool) {}
};

#endif

namespace {

template <class Word>
size_t move_word(char* to, const char* from, bool is_write) {
  Word word{};
  if (is_write) {
    std::memcpy(&word, from, sizeof word);
    __atomic_store_n(reinterpret_cast<Word*>(to), word, __ATOMIC_RELEASE);
  } else {
    word = __atomic_load_n(reinterpret_cast<const Word*>(from), __ATOMIC_ACQUIRE);
    std::memcpy(to, &word, sizeof word);
  }
  return sizeof word;
}

// Threads poll this memory, so no aligned word of it is torn.
void copy_words(char* to, const char* from, size_t bytes, bool is_write) {
  for (size_t at = 0; at < bytes;) {
    const auto fits = [&](size_t width) {
      return reinterpret_cast<uintptr_t>((is_write ? to : from) + at) % width == 0 &&
             bytes - at >= width;
    };
    const auto move = fits(8)   ? move_word<uint64_t>
                      : fits(4) ? move_word<uint32_t>
                      : fits(2) ? move_word<uint16_t>
                                : move_word<uint8_t>;
    at += move(to + at, from + at, is_write);
  }
}

bool is_far(const Region& region) { return (region.access & IBV_ACCESS_REMOTE_WRITE) != 0; }

}  // namespace

Bus::Bus() = default;
Bus::~Bus() = default;

ibv_mr* Bus::add(ibv_pd* domain, void* address, size_t bytes, unsigned access) {
  const bool on_gpu = GpuCopier::is_needed_for(address);
  if (on_gpu && !gpu_) gpu_ = std::make_unique<GpuCopier>();
  const uint32_t key = next_key_ += 2;
  regions_[key] = {{domain->context, domain, address, bytes, 0, key, key + 1}, access, on_gpu};
  return &regions_[key].verbs;
}

void Bus::remove(ibv_mr* region) {
  push_writes();
  regions_.erase(uint32_t{region->lkey});
}

const Region* Bus::find(uint32_t key, uint64_t address, uint64_t bytes, unsigned access) const {
  const bool is_remote = (access & ~unsigned{IBV_ACCESS_LOCAL_WRITE}) != 0;
  const auto entry = regions_.find(is_remote ? key - 1 : key);
  if (entry == regions_.end() || (entry->second.access & access) != access) return nullptr;
  const ibv_mr& range = entry->second.verbs;
  const uint64_t offset = address - reinterpret_cast<uint64_t>(range.addr);
  return offset <= range.length && bytes <= range.length - offset ? &entry->second : nullptr;
}

void Bus::read(const Region& region, uint64_t address, std::span<char> into) {
  if (is_far(region)) push_writes();
  copy(into.data(), reinterpret_cast<void*>(address), into.size(), region.on_gpu, false);
}

void Bus::write(const Region& region, uint64_t address, std::span<const char> bytes) {
  if (!is_far(region)) {
    return copy(reinterpret_cast<void*>(address), bytes.data(), bytes.size(), region.on_gpu, true);
  }
  if (held_.empty()) held_since_ = std::chrono::steady_clock::now();
  held_.push_back({address, region.on_gpu, {bytes.begin(), bytes.end()}});
}

void Bus::let_time_pass() {
  if (std::chrono::steady_clock::now() - held_since_ > controls.write_delay.load()) push_writes();
}

void Bus::push_writes() {
  for (const HeldWrite& held : held_) {
    copy(reinterpret_cast<void*>(held.address), held.bytes.data(), held.bytes.size(), held.on_gpu,
         true);
  }
  held_.clear();
}

void Bus::copy(void* to, const void* from, size_t bytes, bool on_gpu, bool is_write) {
  if (!on_gpu)
    return copy_words(static_cast<char*>(to), static_cast<const char*>(from), bytes, is_write);
  try {
    gpu_->copy(to, from, bytes, is_write);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "software NIC: %s\n", failure.what());
  }
}

}  // namespace soft_nic
