// A barrier of stream write and wait operations, for PEs that take turns on one GPU.
//
// Members tell rank 0 that they have come, and it tells them to go. A captured graph replays the
// same values, so each flag is cleared by its owner before anyone can set it again.
//
// A stream's wait cannot see that a PE has failed, and only a kernel can make a stream fail. By
// default the process then ends, with the stream still waiting. A PE that outlives failures must be
// let go instead, and the driver admits no launch while the program is blocked behind the barrier
// in cudaMemcpy or cudaFree. So such a PE queues its kernel beforehand, behind the waits.
#pragma once

#include <isomem/component/runtime.h>

#include <isomem/support/cuda/context.hpp>
#include <map>
#include <mutex>

namespace isomem::sdk {

class MemOpBarrier {
 public:
  explicit MemOpBarrier(isomem_runtime* runtime);
  MemOpBarrier(const MemOpBarrier&) = delete;
  MemOpBarrier& operator=(const MemOpBarrier&) = delete;
  ~MemOpBarrier();

  void queue(int team, CUstream stream);
  void forget(int team);

 private:
  explicit MemOpBarrier(const isomem_runtime_view& view) : view_(view) {}
  void allow_freeing(isomem_team_flag* flag, int team);
  void write_freed(isomem_team_flag* flag);
  void follow_abort(bool is_set);

  const isomem_runtime_view& view_;
  support::CudaContext context_{view_.cuda_context};
  isomem_runtime* runtime_ = nullptr;
  CUmodule module_ = nullptr;
  CUfunction require_arrivals_ = nullptr;
  CUfunction trap_in_barrier_ = nullptr;
  CUstream aborts_ = nullptr;

  std::mutex mutex_;
  std::map<isomem_team_flag*, int> freeable_;  // With their teams.
  bool are_freed_ = false;
  bool has_queued_unfreeable_ = false;
};

}  // namespace isomem::sdk
