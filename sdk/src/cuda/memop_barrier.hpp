// A stream barrier made of stream memory operations (cuStreamWriteValue and cuStreamWaitValue), for
// PEs that share a GPU without MPS. Unlike a spinning kernel, it uses up no time slice.
//
// Each member sets a flag at rank 0, and rank 0 then sets a flag at each member. A captured graph
// replays the same values, so a flag's owner clears it before anyone can set it again.
//
// A stream's wait cannot notice that a PE has failed, and only a kernel can make a stream fail. By
// default that does not matter, because the process exits. A PE with an error handler must go on,
// so the host releases its waits, and a kernel after them traps. That kernel is enqueued with the
// barrier: the driver accepts no launch while the program is blocked in cudaMemcpy or cudaFree.
#pragma once

#include <isomem/component/runtime.h>

#include <isomem/support/cuda/resources.hpp>
#include <map>
#include <mutex>

namespace isomem::sdk {

class MemOpBarrier {
 public:
  MemOpBarrier(isomem_runtime* runtime, const support::CudaContext& context);
  MemOpBarrier(const MemOpBarrier&) = delete;
  MemOpBarrier& operator=(const MemOpBarrier&) = delete;
  ~MemOpBarrier();

  void enqueue(int team, CUstream stream);
  void forget(int team);

 private:
  void release_on_abort(isomem_team_flag* flag, int team);
  void write_release_word(isomem_team_flag* flag);
  void on_abort(bool is_set);

  isomem_runtime* runtime_;
  const isomem_runtime_view& view_ = *isomem_runtime_get_view(runtime_);
  support::CudaContext context_;
  support::CudaModule module_;
  CUfunction require_arrivals_ = support::find_kernel(module_, "isomem_require_arrivals");
  CUfunction trap_in_barrier_ = support::find_kernel(module_, "isomem_trap_in_barrier");
  support::CudaStream abort_stream_ = support::create_stream(context_);

  std::mutex mutex_;
  std::map<isomem_team_flag*, int> abortable_;  // The flags to release on abort, and their teams.
  bool is_aborted_ = false;
  bool has_enqueued_unabortable_ = false;
};

}  // namespace isomem::sdk
