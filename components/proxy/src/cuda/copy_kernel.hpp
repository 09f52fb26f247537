// Copies memory of the program's context with a kernel, where a copy by the driver could block.
//
// A launch in the proxy's own context gets past a thread that is blocked in the driver, and it can
// reach the memory because a process's contexts on one GPU share an address space. Without MPS,
// though, that launch waits milliseconds for its time slice. So a launch in the program's context
// is tried first, from a separate thread that may block, and is cancelled if it starts late.
#pragma once

#include <atomic>
#include <chrono>
#include <isomem/support/cuda/memory.hpp>
#include <optional>
#include <span>
#include <thread>

#include "cuda/copy_list.hpp"

namespace isomem::proxy {

class CopyKernel {
 public:
  CopyKernel(const support::CudaContext& program_context, const support::CudaContext& own_context);
  CopyKernel(const CopyKernel&) = delete;
  CopyKernel& operator=(const CopyKernel&) = delete;
  ~CopyKernel();

  std::span<const ListedCopy> listed() const { return {shared_->list.copies, shared_->list.count}; }
  void add(const ListedCopy& copy) { shared_->list.copies[shared_->list.count++] = copy; }
  void clear() { shared_->list.count = 0; }

  // Runs the listed copies and waits for them. Returns false if the GPU has no room for a block,
  // which happens only under MPS. None of the copies has been made then, and none will be.
  bool run();

 private:
  // The kernel, loaded into one context.
  class Instance {
   public:
    Instance(const support::CudaContext& context, const CopyList& list, LaunchStatus& status);
    Instance(const Instance&) = delete;
    Instance& operator=(const Instance&) = delete;
    ~Instance();

    // Returns the next launch's number, or zero if a cancelled launch is still in the queue.
    uint64_t reserve_launch();
    void launch(uint64_t number) const;
    // Waits for the reserved launch, and cancels it if it has not started within `timeout`. Returns
    // whether it made the copies.
    bool await_or_cancel(std::chrono::nanoseconds timeout) const;

   private:
    support::CudaContext context_;
    const CopyList& list_;
    LaunchStatus& status_;
    support::CudaStream stream_;
    support::CudaModule module_;
    CUfunction function_;
    uint64_t launches_ = 0;
  };

  struct Shared {
    CopyList list;
    LaunchStatus statuses[2];
  };

  void run_launcher();

  support::CudaMemory shared_memory_;
  Shared* shared_;
  Instance in_own_context_;
  std::optional<Instance> in_program_context_;  // Only without MPS.
  std::atomic<uint64_t> requested_launch_{0};   // For the launcher thread.
  std::thread launcher_;
};

}  // namespace isomem::proxy
