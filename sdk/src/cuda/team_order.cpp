#include "cuda/team_order.hpp"

#include <algorithm>

namespace isomem::sdk {
namespace {

// Nothing says when a capture has ended, so the one that was used longest ago is taken to have.
constexpr size_t kMaxCaptures = 64;

std::optional<uint64_t> capture_of(CUstream stream) {
  // The plain cuStreamGetCaptureInfo takes other arguments from CUDA 13 on.
  using GetInfo = CUresult(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*,
                           const CUgraphNode**, size_t*);
  static auto* const get_info = support::cuda_entry<GetInfo>("cuStreamGetCaptureInfo_v2");
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t id = 0;
  support::check_cuda(get_info(stream, &status, &id, nullptr, nullptr, nullptr),
                      "cuStreamGetCaptureInfo");
  return status != CU_STREAM_CAPTURE_STATUS_NONE ? std::optional<uint64_t>(id) : std::nullopt;
}

// A handle will not do: it may be a destroyed stream's, or stand for each thread's own.
uint64_t id_of(CUstream stream) {
  unsigned long long id = 0;
  ISOMEM_CU(cuStreamGetId, stream, &id);
  return id;
}

}  // namespace

TeamOrder::Last::Last(void* context, uint64_t capture) : context_(context), capture_(capture) {
  ISOMEM_CU(cuEventCreate, &event_, CU_EVENT_DISABLE_TIMING);
}

TeamOrder::Last::~Last() {
  isomem_error ignored;  // The context may have been destroyed, and the event with it.
  support::to_status(&ignored, [&] {
    const support::DriverScope scope(context_);
    ISOMEM_CU_TRY(cuEventDestroy, event_);
  });
}

void TeamOrder::Last::hold_back(CUstream stream, uint64_t identity) const {
  if (stream_ && *stream_ != identity) ISOMEM_CU(cuStreamWaitEvent, stream, event_, 0);
}

void TeamOrder::Last::record(CUstream stream, uint64_t identity) {
  ISOMEM_CU(cuEventRecord, event_, stream);
  stream_ = identity;
}

void TeamOrder::Last::wait() {
  if (!stream_) return;
  const support::DriverScope scope(context_);
  ISOMEM_CU(cuEventSynchronize, event_);
  stream_.reset();
}

TeamOrder::Turns* TeamOrder::find(int team) {
  const std::lock_guard lock(mutex_);
  const auto found = teams_.find(team);
  return found != teams_.end() ? &found->second : nullptr;
}

TeamOrder::Last& TeamOrder::last_in(Turns& turns, uint64_t capture) const {
  std::list<Last>& lasts = turns.in_captures;
  const auto found = std::ranges::find(lasts, capture, &Last::capture);
  if (found != lasts.end()) {
    lasts.splice(lasts.begin(), lasts, found);
  } else {
    if (lasts.size() == kMaxCaptures) lasts.pop_back();
    lasts.emplace_front(context_, capture);
  }
  return lasts.front();
}

void TeamOrder::enqueue_in_team_order(int team, CUstream stream,
                                      const std::function<void()>& queue) {
  const support::ContextScope scope(context_);
  std::unique_lock lock(mutex_);
  Turns& turns = teams_[team];
  lock.unlock();

  const std::lock_guard turn(turns.mutex);
  if (!turns.outside_captures) turns.outside_captures.emplace(context_, 0);
  const std::optional<uint64_t> capture = capture_of(stream);
  Last& last = capture ? last_in(turns, *capture) : *turns.outside_captures;
  // A stream in a capture may not be asked for its id, and outlives the capture.
  const uint64_t identity = capture ? reinterpret_cast<uintptr_t>(stream) : id_of(stream);
  last.hold_back(stream, identity);
  queue();
  last.record(stream, identity);
}

void TeamOrder::wait_for(int team) {
  Turns* const turns = find(team);
  if (turns == nullptr) return;
  const std::lock_guard turn(turns->mutex);
  if (turns->outside_captures) turns->outside_captures->wait();
}

void TeamOrder::finish_and_forget(int team) {
  wait_for(team);
  const std::lock_guard lock(mutex_);
  teams_.erase(team);
}

}  // namespace isomem::sdk
