// Builds the stream operations of a barrier, and releases them when the job is aborted.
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

// An abortable wait reads 64 bits, so it also ends when the host sets `stream_aborted`. The
// barrier's own writes are of 32 bits, and never clear that word.
CUstreamBatchMemOpParams await_flag(isomem_team_flag* flag, bool is_abortable) {
  CUstreamBatchMemOpParams operation{};
  operation.waitValue.operation =
      is_abortable ? CU_STREAM_MEM_OP_WAIT_VALUE_64 : CU_STREAM_MEM_OP_WAIT_VALUE_32;
  operation.waitValue.address = support::device_pointer(&flag->stream_arrived);
  operation.waitValue.value64 = 1;
  operation.waitValue.flags = CU_STREAM_WAIT_VALUE_GEQ;
  return operation;
}

void submit_batch(std::vector<CUstreamBatchMemOpParams>& operations, CUstream stream) {
  constexpr size_t kMaxInBatch = 255;
  for (size_t first = 0; first < operations.size(); first += kMaxInBatch) {
    ISOMEM_CU(cuStreamBatchMemOp, stream, std::min(kMaxInBatch, operations.size() - first),
              &operations[first], 0);
  }
  operations.clear();
}

bool has_error_handler() { return error_handler().function != nullptr; }

}  // namespace

MemOpBarrier::MemOpBarrier(isomem_runtime* runtime, const support::CudaContext& context)
    : runtime_(runtime),
      context_(context),
      module_(support::load_module(context, isomem_stream_barrier_image)) {
  isomem_runtime_on_abort(
      runtime_,
      [](void* self, int is_set) { static_cast<MemOpBarrier*>(self)->on_abort(is_set != 0); },
      this);
}

MemOpBarrier::~MemOpBarrier() { isomem_runtime_on_abort(runtime_, nullptr, nullptr); }

void MemOpBarrier::enqueue(int handle, CUstream stream) {
  const support::ContextScope scope(context_);
  const core::Team team{*isomem_teams_device_view(view_.teams, handle), handle};
  const bool is_abortable = has_error_handler();
  const int first = team.rank == 0 ? 1 : 0;  // This PE waits for the ranks from `first` to `end`.
  const int end = team.rank == 0 ? team.size : 1;
  std::vector<CUstreamBatchMemOpParams> operations;
  const auto notify = [&](int member) {
    operations.push_back(write_flag(team.scratch_of(member, team.flag_from(team.rank)), 1));
  };

  // A stream cannot report a long wait, so it writes a word that the stall monitor reads.
  uint64_t* const stall_word = view_.stream_barriers + handle % ISOMEM_STREAM_BARRIERS;
  if (team.rank != 0) notify(0);
  operations.push_back(write_word(stall_word, handle + 1));
  // A member's own flag tells the same to a peer that is in a host barrier: see mixed_forms.hpp.
  operations.push_back(write_flag(team.flag_from(team.rank), 1));
  for (int member = first; member < end; ++member) {
    operations.push_back(await_flag(team.flag_from(member), is_abortable));
    if (is_abortable) release_on_abort(team.flag_from(member), handle);
  }
  operations.push_back(write_flag(team.flag_from(team.rank), 0));
  if (is_abortable) {
    submit_batch(operations, stream);
    support::launch_kernel(require_arrivals_, 1, 32, stream, team.flag_from(first),
                           static_cast<uint32_t>(end - first));
  } else {
    const std::lock_guard lock(mutex_);
    has_enqueued_unabortable_ = true;
  }
  for (int member = first; member < end; ++member) {
    operations.push_back(write_flag(team.flag_from(member), 0));
    if (team.rank == 0) notify(member);
  }
  operations.push_back(write_word(stall_word, 0));
  submit_batch(operations, stream);
}

void MemOpBarrier::forget(int team) {
  const std::lock_guard lock(mutex_);
  std::erase_if(abortable_, [team](const auto& entry) { return entry.second == team; });
}

void MemOpBarrier::release_on_abort(isomem_team_flag* flag, int team) {
  const std::lock_guard lock(mutex_);
  if (abortable_.emplace(flag, team).second && is_aborted_) write_release_word(flag);
}

// Unlike a copy, a stream write is accepted while another thread is blocked in the driver.
void MemOpBarrier::write_release_word(isomem_team_flag* flag) {
  ISOMEM_CU(cuStreamWriteValue32, abort_stream_.get(),
            support::device_pointer(&flag->stream_aborted), static_cast<uint32_t>(is_aborted_), 0);
}

void MemOpBarrier::on_abort(bool is_set) {
  // After a trap the context rejects all work, but then no stream is waiting either.
  support::ignore_errors([&] {
    const support::DriverScope scope(context_);
    std::unique_lock lock(mutex_);
    is_aborted_ = is_set;
    for (const auto& [flag, team] : abortable_) write_release_word(flag);
    // A barrier that was enqueued or captured before the handler was installed has no kernel of its
    // own, so a kernel is launched now to trap for it.
    const bool traps = is_set && has_enqueued_unabortable_ && has_error_handler();
    if (!traps && abortable_.empty()) return;
    lock.unlock();
    if (traps) {
      constexpr unsigned kThreads = 32;
      support::launch_kernel(trap_in_barrier_, ISOMEM_STREAM_BARRIERS / kThreads, kThreads,
                             abort_stream_.get(), view_.stream_barriers,
                             view_.device_state->report_queue);
    }
    // The wait keeps these writes and the trap from affecting a barrier after isomem_resume.
    ISOMEM_CU(cuStreamSynchronize, abort_stream_.get());
  });
}

}  // namespace isomem::sdk
