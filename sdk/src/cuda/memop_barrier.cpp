#include "cuda/memop_barrier.hpp"

#include <algorithm>
#include <isomem/core/collective/team.hpp>
#include <vector>

#include "api/error_boundary.hpp"

extern "C" __attribute__((visibility("hidden"))) const char isomem_stream_barrier_image[];

namespace isomem::sdk {
namespace {

CUstreamBatchMemOpParams write_flag(isomem_team_flag* flag, uint32_t value) {
  CUstreamBatchMemOpParams operation{};
  operation.writeValue.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
  operation.writeValue.address = support::device_pointer(&flag->stream_arrived);
  operation.writeValue.value = value;
  return operation;
}

CUstreamBatchMemOpParams write_word(uint64_t* word, uint64_t value) {
  CUstreamBatchMemOpParams operation{};
  operation.writeValue.operation = CU_STREAM_MEM_OP_WRITE_VALUE_64;
  operation.writeValue.address = support::device_pointer(word);
  operation.writeValue.value64 = value;
  return operation;
}

// The 64-bit wait covers `stream_aborted` too, which no write of a barrier clears.
CUstreamBatchMemOpParams await_flag(isomem_team_flag* flag, bool or_freed) {
  CUstreamBatchMemOpParams operation{};
  operation.waitValue.operation =
      or_freed ? CU_STREAM_MEM_OP_WAIT_VALUE_64 : CU_STREAM_MEM_OP_WAIT_VALUE_32;
  operation.waitValue.address = support::device_pointer(&flag->stream_arrived);
  operation.waitValue.value64 = 1;
  operation.waitValue.flags = CU_STREAM_WAIT_VALUE_GEQ;
  return operation;
}

void queue_and_clear(std::vector<CUstreamBatchMemOpParams>& operations, CUstream stream) {
  constexpr size_t kMaxInBatch = 255;
  for (size_t first = 0; first < operations.size(); first += kMaxInBatch) {
    ISOMEM_CU(cuStreamBatchMemOp, stream, std::min(kMaxInBatch, operations.size() - first),
              &operations[first], 0);
  }
  operations.clear();
}

bool outlives_failures() { return error_handler().function != nullptr; }

}  // namespace

// It delegates, so that the destructor tidies up after a failure.
MemOpBarrier::MemOpBarrier(isomem_runtime* runtime)
    : MemOpBarrier(*isomem_runtime_get_view(runtime)) {
  const support::DriverScope scope(context_);
  ISOMEM_CU(cuStreamCreate, &aborts_, CU_STREAM_NON_BLOCKING);
  module_ = support::load_kernels(isomem_stream_barrier_image);
  ISOMEM_CU(cuModuleGetFunction, &require_arrivals_, module_, "isomem_require_arrivals");
  ISOMEM_CU(cuModuleGetFunction, &trap_in_barrier_, module_, "isomem_trap_in_barrier");
  runtime_ = runtime;
  isomem_runtime_on_abort(
      runtime_,
      [](void* self, int is_set) { static_cast<MemOpBarrier*>(self)->follow_abort(is_set != 0); },
      this);
}

MemOpBarrier::~MemOpBarrier() {
  if (runtime_ != nullptr) isomem_runtime_on_abort(runtime_, nullptr, nullptr);
  isomem_error ignored;  // The context may have been destroyed, and all of this with it.
  support::to_status(&ignored, [&] {
    const support::ContextScope scope(context_);
    if (aborts_ != nullptr) ISOMEM_CU_TRY(cuStreamDestroy, aborts_);
    if (module_ != nullptr) ISOMEM_CU_TRY(cuModuleUnload, module_);
  });
}

void MemOpBarrier::queue(int handle, CUstream stream) {
  const support::ContextScope scope(context_);
  const core::Team team{*isomem_teams_device_view(view_.teams, handle), handle};
  const bool is_freeable = outlives_failures();
  const int first = team.rank == 0 ? 1 : 0;  // The members that this one hears from.
  const int end = team.rank == 0 ? team.size : 1;
  std::vector<CUstreamBatchMemOpParams> operations;
  const auto tell = [&](int member) {
    operations.push_back(write_flag(team.scratch_of(member, team.flag_from(team.rank)), 1));
  };

  // A stream cannot report its own wait, so it shows the runtime where it is.
  uint64_t* const inside = view_.stream_barriers + handle % ISOMEM_STREAM_BARRIERS;
  if (team.rank != 0) tell(0);
  operations.push_back(write_word(inside, handle + 1));
  for (int member = first; member < end; ++member) {
    operations.push_back(await_flag(team.flag_from(member), is_freeable));
    if (is_freeable) allow_freeing(team.flag_from(member), handle);
  }
  if (is_freeable) {
    queue_and_clear(operations, stream);
    const isomem_team_flag* flags = team.flag_from(first);
    uint32_t count = end - first;
    void* arguments[] = {static_cast<void*>(&flags), &count};
    ISOMEM_CU(cuLaunchKernel, require_arrivals_, 1, 1, 1, 32, 1, 1, 0, stream, arguments, nullptr);
  } else {
    const std::lock_guard lock(mutex_);
    has_queued_unfreeable_ = true;
  }
  for (int member = first; member < end; ++member) {
    operations.push_back(write_flag(team.flag_from(member), 0));
    if (team.rank == 0) tell(member);
  }
  operations.push_back(write_word(inside, 0));
  queue_and_clear(operations, stream);
}

void MemOpBarrier::forget(int team) {
  const std::lock_guard lock(mutex_);
  std::erase_if(freeable_, [team](const auto& entry) { return entry.second == team; });
}

void MemOpBarrier::allow_freeing(isomem_team_flag* flag, int team) {
  const std::lock_guard lock(mutex_);
  if (freeable_.emplace(flag, team).second && are_freed_) write_freed(flag);
}

// Unlike a copy, a stream write gets past a thread that is blocked in the driver.
void MemOpBarrier::write_freed(isomem_team_flag* flag) {
  ISOMEM_CU(cuStreamWriteValue32, aborts_, support::device_pointer(&flag->stream_aborted),
            static_cast<uint32_t>(are_freed_), 0);
}

void MemOpBarrier::follow_abort(bool is_set) {
  isomem_error ignored;  // After a trap the context refuses all work, and its streams are dead.
  support::to_status(&ignored, [&] {
    const support::DriverScope scope(context_);
    std::unique_lock lock(mutex_);
    are_freed_ = is_set;
    for (const auto& [flag, team] : freeable_) write_freed(flag);
    // For barriers that were queued or captured before the program installed its handler.
    const bool traps = is_set && has_queued_unfreeable_ && outlives_failures();
    if (!traps && freeable_.empty()) return;
    lock.unlock();
    if (traps) {
      constexpr unsigned kThreads = 32;
      const uint64_t* words = view_.stream_barriers;
      const isomem_report_queue* watch = view_.device_state->watch;
      void* arguments[] = {static_cast<void*>(&words), static_cast<void*>(&watch)};
      ISOMEM_CU(cuLaunchKernel, trap_in_barrier_, ISOMEM_STREAM_BARRIERS / kThreads, 1, 1, kThreads,
                1, 1, 0, aborts_, arguments, nullptr);
    }
    // None of this may reach a barrier that the program queues after it has resumed.
    ISOMEM_CU(cuStreamSynchronize, aborts_);
  });
}

}  // namespace isomem::sdk
