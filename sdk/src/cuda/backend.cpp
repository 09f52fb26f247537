#include "cuda/backend.hpp"

#include <isomem/abi/ibgda.h>
#include <isomem/abi/launch.h>

#include <algorithm>

extern "C" __attribute__((visibility("hidden"))) const char isomem_kernel_image[];

namespace isomem::sdk {

using support::ContextScope;
using support::device_pointer;
using support::DriverScope;

namespace {

constexpr size_t kMaxLanes = 4096;

CUstream make_stream() {
  CUstream stream = nullptr;
  ISOMEM_CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  return stream;
}

}  // namespace

std::unique_ptr<GpuBackend> open_gpu(isomem_runtime* runtime) {
  auto gpu = std::make_unique<CudaBackend>(runtime);
  gpu->open();
  return gpu;
}

CudaBackend::CudaBackend(isomem_runtime* runtime)
    : runtime_(runtime),
      view_(*isomem_runtime_get_view(runtime)),
      context_(view_.cuda_context),
      order_(context_) {}

void CudaBackend::open() {
  const DriverScope scope(context_);
  transfers_ = make_stream();
  // Pinning memory later could wait for a kernel that is spinning.
  ISOMEM_CU(cuMemAllocHost, reinterpret_cast<void**>(&lane_words_), kMaxLanes * sizeof(uint64_t));
  idle_lanes_.push_back(make_lane());

  // Loading a kernel later, on its first launch, could wait behind one that is spinning.
  module_ = support::load_kernels(isomem_kernel_image);
  for (size_t index = 0; index < kernels_.size(); ++index) {
    ISOMEM_CU(cuModuleGetFunction, &kernels_[index], module_, kKernelNames[index]);
  }
  CUdeviceptr root = 0;
  ISOMEM_CU(cuModuleGetGlobal, &root, nullptr, module_, kRootName);
  write_root(reinterpret_cast<void*>(root), *view_.device_state);
  markers_ = make_stream();
  probe_.emplace(kernels_[static_cast<size_t>(Kernel::kWait)], markers_);
  earlier_work_.emplace(*probe_);

  int count = 0;
  int driver = 0;
  ISOMEM_CU(cuCtxGetDevice, &device_);
  ISOMEM_CU(cuDeviceGetAttribute, &count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device_);
  ISOMEM_CU(cuDriverGetVersion, &driver);
  sm_count_ = count;
  // Older drivers cannot capture such a launch in a graph.
  overlaps_launches_ =
      driver >= 12030 && function_attribute(kernels_[0], CU_FUNC_ATTRIBUTE_PTX_VERSION) >= 90;

  if (view_.gpu_sharing == ISOMEM_GPU_TIME_SLICED) barriers_.emplace(runtime_);
}

CudaBackend::~CudaBackend() {
  isomem_error ignored;  // The context may have been destroyed, and all of this with it.
  support::to_status(&ignored, [&] {
    const ContextScope scope(context_);
    for (const Lane& lane : lanes_) ISOMEM_CU_TRY(cuStreamDestroy, lane.stream);
    if (lane_words_ != nullptr) ISOMEM_CU_TRY(cuMemFreeHost, lane_words_);
    if (transfers_ != nullptr) ISOMEM_CU_TRY(cuStreamDestroy, transfers_);
    if (markers_ != nullptr) ISOMEM_CU_TRY(cuStreamDestroy, markers_);
    if (module_ != nullptr) ISOMEM_CU_TRY(cuModuleUnload, module_);
  });
}

CudaBackend::Lane CudaBackend::make_lane() {
  if (lanes_.size() == kMaxLanes) {
    throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED,
                         "more than " + std::to_string(kMaxLanes) +
                             " host threads are waiting for the GPU in collectives and atomics");
  }
  return lanes_.emplace_back(Lane{make_stream(), lane_words_ + lanes_.size()});
}

bool CudaBackend::is_device(int ordinal) {
  CUdevice named = 0;
  return ISOMEM_CU_TRY(cuDeviceGet, &named, ordinal) == CUDA_SUCCESS && named == device_;
}

bool CudaBackend::is_gpu_accessible(const void* address) {
  if (core::is_in_heap(*view_.host_state, address, 1)) return true;
  const ContextScope scope(context_);
  CUdeviceptr seen = 0;
  // The call for one attribute fails on ordinary memory, which compute-sanitizer reports.
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_DEVICE_POINTER;
  void* value = &seen;
  return ISOMEM_CU_TRY(cuPointerGetAttributes, 1, &attribute, &value, device_pointer(address)) ==
             CUDA_SUCCESS &&
         seen != 0 && seen == device_pointer(address);
}

bool CudaBackend::is_cpu_accessible(const void* address) {
  if (core::is_in_heap(*view_.host_state, address, 1)) {
    return view_.heap_memory == ISOMEM_MEMORY_HOST;
  }
  unsigned type = 0;
  unsigned managed = 0;
  CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                      CU_POINTER_ATTRIBUTE_IS_MANAGED};
  void* values[] = {&type, &managed};
  ISOMEM_CU(cuPointerGetAttributes, 2, attributes, values, device_pointer(address));
  return type != CU_MEMORYTYPE_DEVICE || managed != 0;
}

void CudaBackend::write_root(void* root, const isomem_state& state) {
  // Without it, a quiet would miss the NIC's queues, and atomics would take a second route.
  if (state.ibgda != nullptr) {
    isomem_root compiled{};
    copy(&compiled, root, sizeof compiled, transfers_);
    wait_for(transfers_);
    if (compiled.has_ibgda != ISOMEM_IBGDA_REVISION) {
      throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED,
                           "the job uses IBGDA, but a module was compiled without it or with an "
                           "older one; compile that "
                           "with -rdc=true or -DISOMEM_IBGDA=1, or unset NVSHMEM_IB_ENABLE_IBGDA");
    }
  }
  copy(root, &state, sizeof state, transfers_);
  wait_for(transfers_);
}

void CudaBackend::copy(void* to, const void* from, size_t bytes, Stream stream) {
  if (to == from || bytes == 0) return;
  const DriverScope scope(context_);
  ISOMEM_CU(cuMemcpyAsync, device_pointer(to), device_pointer(from), bytes, stream);
}

void CudaBackend::copy_strided(char* to, const char* from, core::Strides strides, size_t count,
                               Stream stream) {
  constexpr ptrdiff_t kMaxPitch = (ptrdiff_t{1} << 31) - 1;
  const auto [least, most] = std::minmax(strides.dest, strides.source);
  if (least < strides.element_bytes || most > kMaxPitch) {
    for (; count > 0; --count, to += strides.dest, from += strides.source) {
      copy(to, from, strides.element_bytes, stream);
    }
    return;
  }
  const auto kind_of = [this](const void* address) {
    return is_gpu_accessible(address) || !is_cpu_accessible(address) ? CU_MEMORYTYPE_UNIFIED
                                                                     : CU_MEMORYTYPE_HOST;
  };
  const CUDA_MEMCPY2D rows{.srcMemoryType = kind_of(from),
                           .srcHost = from,
                           .srcDevice = device_pointer(from),
                           .srcPitch = static_cast<size_t>(strides.source),
                           .dstMemoryType = kind_of(to),
                           .dstHost = to,
                           .dstDevice = device_pointer(to),
                           .dstPitch = static_cast<size_t>(strides.dest),
                           .WidthInBytes = strides.element_bytes,
                           .Height = count};
  const DriverScope scope(context_);
  ISOMEM_CU(cuMemcpy2DAsync, &rows, stream);
}

// Only code compiled for sm_90 or later has the instruction that waits for the kernel before.
bool CudaBackend::can_overlap_launch(void* function) const {
  return overlaps_launches_ && (std::ranges::find(kernels_, function) != kernels_.end() ||
                                function_attribute(function, CU_FUNC_ATTRIBUTE_PTX_VERSION) >= 90);
}

void CudaBackend::launch(void* function, LaunchShape shape, const void* first, const void* second,
                         Stream stream) {
  const ContextScope scope(context_);
  CUlaunchAttribute overlap{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  overlap.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config{
      shape.blocks, 1, 1, shape.threads, 1, 1, 0, stream, &overlap, can_overlap_launch(function)};
  void* arguments[] = {const_cast<void*>(first), const_cast<void*>(second)};
  ISOMEM_CU(cuLaunchKernelEx, &config, static_cast<CUfunction>(function), arguments, nullptr);
}

void CudaBackend::forget_team(int team) {
  order_.finish_and_forget(team);
  if (barriers_) barriers_->forget(team);
}

void CudaBackend::finish_transfers() {
  const uint64_t queued = transfers_queued_;
  if (queued == transfers_finished_) return;
  wait_for(transfers_);
  transfers_finished_ = queued;
}

uint64_t CudaBackend::run_and_wait(const std::function<void(Stream, uint64_t*)>& queue) {
  const ContextScope scope(context_);
  std::unique_lock lock(mutex_);
  if (idle_lanes_.empty()) idle_lanes_.push_back(make_lane());
  const Lane lane = idle_lanes_.back();
  idle_lanes_.pop_back();
  lock.unlock();

  const auto give_back = [&](const Lane*) {
    lock.lock();
    idle_lanes_.push_back(lane);
  };
  const std::unique_ptr<const Lane, decltype(give_back)> loan(&lane, give_back);
  queue(lane.stream, lane.word);
  wait_for(lane.stream);
  return *lane.word;
}

void CudaBackend::wait_for(Stream stream) {
  const DriverScope scope(context_);
  ISOMEM_CU(cuStreamSynchronize, stream);
}

void CudaBackend::wait_for_all_streams() {
  const ContextScope scope(context_);
  ISOMEM_CU(cuCtxSynchronize);
}

// Where PEs take turns on a GPU, even a small memset may wait milliseconds for its PE's turn.
void CudaBackend::await_earlier_work(Covers covers, Nanoseconds limit) {
  isomem_error ignored;  // Destructors free memory at exit, when the driver may have shut down.
  support::to_status(&ignored, [&] {
    const DriverScope scope(context_);
    earlier_work_->await(
        covers == Covers::kAllStreams || view_.gpu_sharing == ISOMEM_GPU_TIME_SLICED, limit);
  });
}

void CudaBackend::run_in_context(const std::function<void()>& work) {
  const DriverScope scope(context_);
  work();
}

}  // namespace isomem::sdk
