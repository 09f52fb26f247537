// Stages GPU reads and writes through pinned memory.
#include "gpu_memory.hpp"

#ifdef ISOMEM_WITH_CUDA

#include <cstdio>
#include <cstring>

#include "common.hpp"
#include "controls.hpp"
#include "cuda/copier.hpp"

namespace soft_nic {
namespace {

// A copy fails once a kernel has trapped or the process is leaving, which a NIC would not notice.
template <class Copy>
void attempt(Copy copy) {
  isomem_error error;
  if (isomem::support::to_status(&error, copy) == ISOMEM_OK) return;
  std::fprintf(stderr, "software NIC: %s\n", error.message);
}

constexpr isomem_services kDefaultServices{
    .size = sizeof kDefaultServices,
    .log = [](void*, int, const char*,
              const char* message) { std::fprintf(stderr, "software NIC: %s\n", message); },
    .setting = [](void*, const char*) -> const char* { return nullptr; }};

}  // namespace

struct GpuMemory::State {
  explicit State(CUcontext program_context)
      : copier(isomem::support::CudaContext(program_context), kDefaultServices) {}

  isomem::proxy::CudaCopier copier;
  size_t capacity = controls.max_message_bytes;
  char* staging = static_cast<char*>(copier.allocate_pinned(capacity));
  size_t staged = 0;  // Bytes that unfinished writes are using.
};

bool GpuMemory::holds(const void* address) {
  unsigned type = 0;
  return isomem::support::cuda_driver_is_loaded() &&
         ISOMEM_CU_TRY(cuPointerGetAttribute, &type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                       isomem::support::device_pointer(address)) == CUDA_SUCCESS &&
         type == CU_MEMORYTYPE_DEVICE;
}

GpuMemory::GpuMemory() {
  CUcontext context = nullptr;
  ISOMEM_CU(cuCtxGetCurrent, &context);
  state_ = std::make_unique<State>(context);
}

void GpuMemory::read(uint64_t address, std::span<char> into) {
  finish_writes();
  attempt([&] {
    state_->copier.start_download(state_->staging, address, into.size());
    state_->copier.finish();
    std::memcpy(into.data(), state_->staging, into.size());
  });
}

void GpuMemory::start_write(uint64_t address, std::span<const char> bytes) {
  if (state_->staged + bytes.size() > state_->capacity) finish_writes();
  char* copy = state_->staging + state_->staged;
  state_->staged += isomem::proxy::round_to_words(bytes.size());
  std::memcpy(copy, bytes.data(), bytes.size());
  attempt([&] { state_->copier.start_upload(address, copy, bytes.size()); });
}

void GpuMemory::finish_writes() {
  if (state_->staged != 0) attempt([&] { state_->copier.finish(); });
  state_->staged = 0;
}

#else

namespace soft_nic {

struct GpuMemory::State {};

bool GpuMemory::holds(const void*) { return false; }
GpuMemory::GpuMemory() = default;
void GpuMemory::read(uint64_t, std::span<char>) {}
void GpuMemory::start_write(uint64_t, std::span<const char>) {}
void GpuMemory::finish_writes() {}

#endif

GpuMemory::~GpuMemory() = default;

}  // namespace soft_nic
