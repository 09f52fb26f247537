#include <algorithm>
#include <isomem/support/cuda/context.hpp>
#include <isomem/support/services.hpp>

#include "topology/gpu.hpp"
#include "topology/host.hpp"

namespace isomem::runtime {
namespace {

using support::device_pointer;

// Values of CUdevice_attribute that the first CUDA 12 toolkits lack.
constexpr int kFabricHandleAttribute = 128;
constexpr int kMulticastAttribute = 132;
constexpr int kMpsEnabledAttribute = 133;

bool device_has(CUdevice device, int attribute) {
  int value = 0;
  return ISOMEM_CU_TRY(cuDeviceGetAttribute, &value, static_cast<CUdevice_attribute>(attribute),
                       device) == CUDA_SUCCESS &&
         value != 0;
}

bool link_has(CUdevice from, CUdevice to, CUdevice_P2PAttribute attribute) {
  int value = 0;
  return ISOMEM_CU_TRY(cuDeviceGetP2PAttribute, &value, attribute, from, to) == CUDA_SUCCESS &&
         value != 0;
}

uint64_t gpu_id(CUdevice device) {
  CUuuid uuid{};
  ISOMEM_CU(cuDeviceGetUuid_v2, &uuid, device);  // This version tells MIG instances apart.
  return fingerprint({uuid.bytes, sizeof uuid.bytes});
}

GpuRecord survey(CUdevice device, const isomem_services& services) {
  GpuRecord record{
      .id = gpu_id(device),
      .mps = device_has(device, kMpsEnabledAttribute),
      .host_native_atomics = device_has(device, CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED),
      .vmm = device_has(device, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) &&
             device_has(device, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED),
      .multicast = device_has(device, kMulticastAttribute)};
  if (const auto share = support::setting(services, "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE")) {
    const float percent = std::strtof(share->c_str(), nullptr);
    if (percent > 0 && percent < 100) record.mps_percent = percent;
  }
  int visible = 0;
  ISOMEM_CU(cuDeviceGetCount, &visible);
  for (int ordinal = 0, found = 0; ordinal < visible && found < GpuRecord::kMaxPeers; ++ordinal) {
    CUdevice other = 0;
    ISOMEM_CU(cuDeviceGet, &other, ordinal);
    if (other == device || !link_has(device, other, CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED)) {
      continue;
    }
    if (link_has(device, other, CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED)) {
      record.native_peer_atomics |= 1U << found;
    }
    record.peers[found++] = gpu_id(other);
  }
  return record;
}

CUcontext current_or_first_context() {
  ISOMEM_CU(cuInit, 0);
  CUcontext context = nullptr;
  ISOMEM_CU(cuCtxGetCurrent, &context);
  if (context != nullptr) return context;
  CUdevice device = 0;
  ISOMEM_CU(cuDeviceGet, &device, 0);
  // Never released, as after cudaSetDevice: the program's own memory and modules will live in it.
  ISOMEM_CU(cuDevicePrimaryCtxRetain, &context, device);
  ISOMEM_CU(cuCtxSetCurrent, context);
  return context;
}

// The CUDA runtime lets go of its context in an exit handler, when the proxy may still be using it.
std::shared_ptr<void> hold_primary_context(CUdevice device, CUcontext in_use) {
  unsigned flags = 0;
  int active = 0;
  ISOMEM_CU(cuDevicePrimaryCtxGetState, device, &flags, &active);
  if (active == 0) return nullptr;
  CUcontext primary = nullptr;
  ISOMEM_CU(cuDevicePrimaryCtxRetain, &primary, device);
  const std::shared_ptr<void> hold(
      primary, [device](void*) { ISOMEM_CU_TRY(cuDevicePrimaryCtxRelease, device); });
  return primary == in_use ? hold : nullptr;
}

// Memset and device-to-device copies may run as kernels, which would queue behind one that fills
// the GPU. So everything goes through pinned memory, by copy engine.
class CudaGpu final : public Gpu {
 public:
  explicit CudaGpu(const isomem_services& services) : context_(current_or_first_context()) {
    CUdevice device = 0;
    ISOMEM_CU(cuCtxGetDevice, &device);
    hold_ = hold_primary_context(device, context_);
    record_ = survey(device, services);
    std::array<char, 32> address{};
    ISOMEM_CU(cuDeviceGetPCIBusId, address.data(), address.size(), device);
    for (char& letter : address) letter = static_cast<char>(std::tolower(letter));
    pci_address_ = address.data();

    const support::DriverScope scope(context_);
    void* pinned = nullptr;
    ISOMEM_CU(cuMemHostAlloc, &pinned, kStagingBytes, 0);
    staging_ = owned(pinned, [](void* done) { ISOMEM_CU_TRY(cuMemFreeHost, done); });
    CUstream stream = nullptr;
    ISOMEM_CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    stream_ = owned(stream, [](CUstream done) { ISOMEM_CU_TRY(cuStreamDestroy, done); });
  }

  void* context() const override { return context_; }
  const GpuRecord& record() const override { return record_; }
  const std::string& pci_address() const override { return pci_address_; }

  // Asking of the legacy stream leaves the capture valid, but tells only of blocking streams.
  bool is_capturing() const override {
    if (kept_.is_gone()) return false;
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    return ISOMEM_CU_TRY(cuStreamIsCapturing, CU_STREAM_LEGACY, &status) ==
               CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
           own_capture_forbids_unsafe_calls();
  }

  void* lend(void* pages, uint64_t bytes) override {
    const Session session(*this);
    ISOMEM_CU(cuMemHostRegister, pages, bytes,
              CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
    lent_.push_back(owned(pages, [](void* done) { ISOMEM_CU_TRY(cuMemHostUnregister, done); }));
    CUdeviceptr address = 0;
    ISOMEM_CU(cuMemHostGetDevicePointer, &address, pages, 0);
    return reinterpret_cast<void*>(address);
  }

  void* allocate(uint64_t bytes) override {
    char* block = take(padded(bytes));
    write(block, nullptr, bytes);
    return block;
  }

  void write(void* to, const void* from, uint64_t bytes) override {
    const Session session(*this);
    if (is_host_memory(to)) return host_.write(to, from, bytes);
    if (from == nullptr) std::memset(staging_.get(), 0, std::min(bytes, kStagingBytes));
    in_pieces(bytes, [&](uint64_t offset, uint64_t piece) {
      if (from != nullptr) {
        if (offset != 0) ISOMEM_CU(cuStreamSynchronize, stream_.get());
        std::memcpy(staging_.get(), static_cast<const char*>(from) + offset, piece);
      }
      upload(device_pointer(to) + offset, piece);
    });
  }

  void copy(void* to, const void* from, uint64_t bytes) override {
    const Session session(*this);
    in_pieces(bytes, [&](uint64_t offset, uint64_t piece) {
      ISOMEM_CU(cuMemcpyDtoHAsync, staging_.get(), device_pointer(from) + offset, piece,
                stream_.get());
      upload(device_pointer(to) + offset, piece);
    });
  }

 private:
  static constexpr uint64_t kStagingBytes = 1 << 20;
  static constexpr uint64_t kArenaBytes = 1 << 20;

  struct Session {
    explicit Session(CudaGpu& gpu) : lock(gpu.mutex_), scope(gpu.kept_) {}
    std::lock_guard<std::mutex> lock;
    support::DriverScope scope;
  };

  // The only way to learn it is to make such a call, which spoils the capture as cudaMalloc would.
  // Other threads' captures are left out of it, and so is a thread that has chosen relaxed mode.
  bool own_capture_forbids_unsafe_calls() const {
    const support::CaptureMode own(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    return own.previous() != CU_STREAM_CAPTURE_MODE_RELAXED &&
           ISOMEM_CU_TRY(cuStreamQuery, stream_.get()) == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }

  // A context that the program has destroyed took the resource with it.
  template <class Resource, class Release>
  std::shared_ptr<Resource> owned(Resource* resource, Release release) const {
    return {resource, [context = kept_, release](Resource* done) {
              support::ignore_errors([&] {
                const support::ContextScope scope(context);
                release(done);
              });
            }};
  }

  static bool is_host_memory(const void* address) {
    unsigned type = 0;
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    void* value = &type;
    ISOMEM_CU_TRY(cuPointerGetAttributes, 1, &attribute, &value, device_pointer(address));
    return type == CU_MEMORYTYPE_HOST;
  }

  char* take(uint64_t bytes) {
    const Session session(*this);
    if (bytes > arena_left_) {
      const uint64_t arena_bytes = std::max(bytes, kArenaBytes);
      CUdeviceptr arena = 0;
      ISOMEM_CU(cuMemAlloc, &arena, arena_bytes);
      arenas_.push_back(owned(reinterpret_cast<char*>(arena),
                              [](char* done) { ISOMEM_CU_TRY(cuMemFree, device_pointer(done)); }));
      arena_left_ = arena_bytes;
    }
    arena_left_ -= bytes;
    return arenas_.back().get() + arena_left_;
  }

  void upload(CUdeviceptr to, uint64_t bytes) {
    ISOMEM_CU(cuMemcpyHtoDAsync, to, staging_.get(), bytes, stream_.get());
  }

  template <class Enqueue>
  void in_pieces(uint64_t bytes, Enqueue enqueue) {
    for (uint64_t offset = 0; offset < bytes; offset += kStagingBytes) {
      enqueue(offset, std::min(bytes - offset, kStagingBytes));
    }
    ISOMEM_CU(cuStreamSynchronize, stream_.get());
  }

  CUcontext context_;
  support::KeptContext kept_{context_};
  std::shared_ptr<void> hold_;
  GpuRecord record_;
  std::string pci_address_;
  HostMemory host_;
  std::mutex mutex_;
  std::shared_ptr<void> staging_;
  std::vector<std::shared_ptr<void>> lent_;
  std::shared_ptr<CUstream_st> stream_;
  std::vector<std::shared_ptr<char>> arenas_;
  uint64_t arena_left_ = 0;
};

}  // namespace

bool has_current_context() {
  CUcontext context = nullptr;
  return support::cuda_driver_is_loaded() &&
         ISOMEM_CU_TRY(cuCtxGetCurrent, &context) == CUDA_SUCCESS && context != nullptr;
}

std::unique_ptr<Gpu> open_gpu(const isomem_services& services) {
  return std::make_unique<CudaGpu>(services);
}

// The attribute does not say whether this user has an IMEX channel. Only making a handle tells.
void require_fabric_handles(const Gpu& gpu) {
  const support::ContextScope scope(gpu.context());
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.requestedHandleTypes = support::kFabricHandle;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  ISOMEM_CU(cuCtxGetDevice, &properties.location.id);
  if (!device_has(properties.location.id, kFabricHandleAttribute)) {
    throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED, "the GPU has no fabric handles");
  }
  constexpr size_t kPageBytes = 2 << 20;
  CUmemGenericAllocationHandle handle = 0;
  support::check_cuda(ISOMEM_CU_TRY(cuMemCreate, &handle, kPageBytes, &properties, 0),
                      "cuMemCreate for a fabric handle, which needs an IMEX channel");
  ISOMEM_CU(cuMemRelease, handle);
}

}  // namespace isomem::runtime
