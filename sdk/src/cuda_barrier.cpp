// A barrier of stream write and wait operations, for PEs that take turns on one GPU.
//
// Members tell rank 0 that they have come, and it tells them to go. A captured graph replays the
// same values, so each flag is cleared by its owner before anyone can set it again.
#include <algorithm>
#include <isomem/core/team.hpp>

#include "cuda_gpu.hpp"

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

// It covers `stream_freed` too, which no write here clears.
CUstreamBatchMemOpParams await_flag(isomem_team_flag* flag) {
  CUstreamBatchMemOpParams operation{};
  operation.waitValue.operation = CU_STREAM_MEM_OP_WAIT_VALUE_64;
  operation.waitValue.address = support::device_pointer(&flag->stream_arrived);
  operation.waitValue.value64 = 1;
  operation.waitValue.flags = CU_STREAM_WAIT_VALUE_GEQ;
  return operation;
}

}  // namespace

void CudaGpu::queue_barrier_without_kernel(int handle, Stream stream) {
  const core::Team team{*isomem_teams_device_view(view_.teams, handle), handle};
  std::vector<CUstreamBatchMemOpParams> operations;
  const auto tell = [&](int member) {
    operations.push_back(write_flag(team.scratch_of(member, team.flag_from(team.rank)), 1));
  };
  const auto hear = [&](int member) {
    operations.push_back(await_flag(team.flag_from(member)));
    operations.push_back(write_flag(team.flag_from(member), 0));
    const std::lock_guard lock(mutex_);
    isomem_team_flag* flag = team.flag_from(member);
    if (barrier_flags_.emplace(flag, handle).second && barriers_freed_ != 0) {
      copy(&flag->stream_freed, &barriers_freed_, sizeof barriers_freed_, transfers_);
    }
  };
  // A stream cannot report its own wait, so it shows the runtime where it is.
  uint64_t* const inside = view_.stream_barriers + handle % ISOMEM_STREAM_BARRIERS;
  if (team.rank != 0) tell(0);
  operations.push_back(write_word(inside, handle + 1));
  if (team.rank == 0) {
    for (int member = 1; member < team.size; ++member) hear(member);
    for (int member = 1; member < team.size; ++member) tell(member);
  } else {
    hear(0);
  }
  operations.push_back(write_word(inside, 0));

  constexpr size_t kMostInBatch = 255;
  const support::ContextScope scope(context_);
  for (size_t first = 0; first < operations.size(); first += kMostInBatch) {
    ISOMEM_CU(cuStreamBatchMemOp, stream, std::min(kMostInBatch, operations.size() - first),
              &operations[first], 0);
  }
}

void CudaGpu::forget_team(int team) {
  const std::lock_guard lock(mutex_);
  std::erase_if(barrier_flags_, [team](const auto& entry) { return entry.second == team; });
}

// Zero makes them hold again, for a program that has outlived the failure.
void CudaGpu::free_stream_barriers(uint32_t freed) {
  isomem_error ignored;  // After a trap the context refuses all work, and its streams are dead.
  support::to_status(&ignored, [&] {
    const std::lock_guard lock(mutex_);
    barriers_freed_ = freed;
    for (const auto& [flag, team] : barrier_flags_) {
      copy(&flag->stream_freed, &freed, sizeof freed, transfers_);
    }
  });
}

}  // namespace isomem::sdk
