// The process's one PE, from init to finalize.
#pragma once

#include <isomem/component/runtime.h>

#include <atomic>
#include <isomem/core/call/call.hpp>
#include <memory>
#include <optional>

#include "gpu_backend.hpp"

namespace isomem::sdk {

// A PE whose init is complete.
struct Pe {
  isomem_runtime* runtime;
  const isomem_runtime_view& view;
  const isomem_state& state;        // The CPU's.
  std::unique_ptr<GpuBackend> gpu;  // Null with none.
  bool heap_is_on_gpu;
  bool uses_fast_path = false;        // It has no GPU, and its calls are not recorded.
  isomem_traffic* traffic = nullptr;  // Where the program's kernels count, if they do.

  // For the program's modules. The library's own kernels never count, as the host has done so.
  isomem_state state_for_kernels() const;
  // Over a network any call may wait, and the proxy does not know for which.
  core::Call call(const char* name) const {
    return (state.flags & ISOMEM_STATE_PROXY) != 0 ? waiting_call(name) : core::Call{state, name};
  }
  // For a call that may wait: a stall report says what each PE last did. Threads that repeat one
  // call only read the word.
  core::Call waiting_call(const char* name) const {
    if (__atomic_load_n(view.last_call, __ATOMIC_RELAXED) != name) {
      __atomic_store_n(view.last_call, name, __ATOMIC_RELAXED);
    }
    return {state, name};
  }
  // Before a host call that programs use as a barrier.
  void await_earlier_work(MarkerPolicy policy, Nanoseconds limit = Nanoseconds::max()) const {
    if (gpu) gpu->await_earlier_work(policy, limit);
  }
};

// Counted. With no `device` and no current CUDA context, start only joins the job.
void start(const char* call, const isomem_runtime_args& args, std::optional<int> device = {});
void stop(const char* call);
[[noreturn]] void end_job(int status);
int init_status();
// How many times the process has left a job by finalize.
uint64_t finished_jobs();
// There, calls that only release do nothing, since destructors make them; the others fail.
bool is_forked_child();

// What is known as soon as the job is joined. The first throws before init and after finalize.
const isomem_runtime_view& bootstrapped_view();
const isomem_runtime_view* bootstrapped_view_or_null();
isomem_runtime* runtime_or_null();

// What to do about an init that has only joined the job.
enum class IfDeferred { kRefuse, kComplete, kReturnNull };

// Null whenever a call must take the slow way: no complete PE, or device code still to attach.
extern std::atomic<Pe*> ready_pe;
Pe* find_pe_slow_path(IfDeferred choice);

inline Pe* find_pe(IfDeferred choice) {
  Pe* pe = ready_pe.load(std::memory_order_acquire);
  return pe != nullptr ? pe : find_pe_slow_path(choice);
}

inline Pe& this_pe() { return *find_pe(IfDeferred::kRefuse); }
// For collective calls, which finish a deferred init.
inline Pe& completed_pe() { return *find_pe(IfDeferred::kComplete); }

}  // namespace isomem::sdk
