#ifdef ISOMEM_WITH_CUDA

#include "cuda/copy_kernel.hpp"

#include <pthread.h>

#include <csignal>
#include <isomem/core/platform/platform.hpp>

extern "C" __attribute__((visibility("hidden"))) const char isomem_proxy_copy_image[];

namespace isomem::proxy {
namespace {

constexpr uint64_t kStopLauncher = ~uint64_t{0};

// How long a launch may take to start. In the proxy's context only a GPU that is full under MPS
// keeps it out, but drivers before R545 do not tell of MPS.
constexpr std::chrono::milliseconds kPatienceInProgramsContext{1};
constexpr std::chrono::milliseconds kPatienceWithMps{20};
constexpr std::chrono::seconds kPatienceWithoutMps{1};

bool uses_mps(CUdevice device) {
  constexpr auto kMpsEnabled =
      static_cast<CUdevice_attribute>(133);  // Toolkits before 12.3 lack it.
  int value = 0;
  return ISOMEM_CU_TRY(cuDeviceGetAttribute, &value, kMpsEnabled, device) == CUDA_SUCCESS &&
         value != 0;
}

}  // namespace

// It delegates, so that the destructor tidies up after a failure.
CopyKernel::CopyKernel(CUcontext programs_context, CUcontext own_context, CUdevice device)
    : CopyKernel() {
  const support::DriverScope scope(own_context);
  void* block = nullptr;
  ISOMEM_CU(cuMemHostAlloc, &block, sizeof *shared_,
            CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
  shared_ = new (block) Shared{};
  open(own_, own_context, shared_->claims[0]);
  has_mps_ = uses_mps(device);
  if (has_mps_) return;
  open(programs_, programs_context, shared_->claims[1]);
  launcher_ = std::thread([this] { launch_when_asked(); });
}

CopyKernel::~CopyKernel() {
  asked_ = kStopLauncher;
  asked_.notify_one();
  if (launcher_.joinable()) launcher_.join();
  for (const Site* site : {&programs_, &own_}) {
    isomem_error ignored;  // The context may have died of a trap, and taken all this with it.
    support::to_status(&ignored, [site] {
      if (site->stream == nullptr) return;
      const support::DriverScope scope(site->context);
      ISOMEM_CU_TRY(cuStreamSynchronize, site->stream);  // One that was called off still runs.
      ISOMEM_CU_TRY(cuStreamDestroy, site->stream);
      if (site->module != nullptr) ISOMEM_CU_TRY(cuModuleUnload, site->module);
    });
  }
}

void CopyKernel::open(Site& site, CUcontext context, CopyClaim& claim) {
  const support::DriverScope scope(context);
  site.context = support::KeptContext(context);
  site.claim = &claim;
  int highest = 0;
  ISOMEM_CU(cuCtxGetStreamPriorityRange, nullptr, &highest);
  ISOMEM_CU(cuStreamCreateWithPriority, &site.stream, CU_STREAM_NON_BLOCKING, highest);
  site.module = support::load_kernels(isomem_proxy_copy_image);
  ISOMEM_CU(cuModuleGetFunction, &site.function, site.module, "isomem_proxy_copy");
}

bool CopyKernel::run() {
  if (!has_mps_ && offer(programs_)) {
    asked_ = programs_.launches;
    asked_.notify_one();
    if (has_copied(programs_, kPatienceInProgramsContext)) return true;
  }
  if (!offer(own_)) return false;
  launch(own_, own_.launches);
  return has_copied(own_, has_mps_ ? kPatienceWithMps : kPatienceWithoutMps);
}

// Numbers a launch, unless the last one there is still held up.
bool CopyKernel::offer(Site& site) {
  if (core::load_acquire(&site.claim->ended) / 2 != site.launches) return false;
  core::store_release(&site.claim->wanted, ++site.launches);
  return true;
}

bool CopyKernel::has_copied(const Site& site, std::chrono::nanoseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  uint64_t ended = 0;
  while ((ended = core::load_acquire(&site.claim->ended)) / 2 != site.launches) {
    std::this_thread::yield();
    if (std::chrono::steady_clock::now() < deadline) continue;
    __atomic_store_n(&site.claim->wanted, 0, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&site.claim->started, __ATOMIC_SEQ_CST) != site.launches) return false;
    const support::DriverScope scope(site.context);
    const CUresult result = ISOMEM_CU_TRY(cuStreamQuery, site.stream);
    if (result != CUDA_ERROR_NOT_READY) support::check_cuda(result, "the proxy's copy kernel");
  }
  return ended % 2 != 0;
}

void CopyKernel::launch(const Site& site, uint64_t number) const {
  const support::DriverScope scope(site.context);
  const CopyList* list = &shared_->list;
  CopyClaim* claim = site.claim;
  void* arguments[] = {static_cast<void*>(&list), static_cast<void*>(&claim), &number};
  ISOMEM_CU(cuLaunchKernel, site.function, 1, 1, 1, kCopyThreads, 1, 1, 0, site.stream, arguments,
            nullptr);
}

void CopyKernel::launch_when_asked() {
  sigset_t signals;  // The program's signals belong to its own threads.
  sigfillset(&signals);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  pthread_setname_np(pthread_self(), "isomem-copies");
  for (uint64_t number = 0;;) {
    asked_.wait(number);
    number = asked_;
    if (number == kStopLauncher) return;
    isomem_error ignored;  // A launch that fails never starts, and the proxy's context takes over.
    support::to_status(&ignored, [&] { launch(programs_, number); });
  }
}

}  // namespace isomem::proxy

#endif
