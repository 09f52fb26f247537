// Copies the memory of the program's context by a kernel, where the driver's copy could block.
//
// A launch in the proxy's context gets past a thread that is blocked in the driver, and a process's
// contexts on one GPU share their addresses. Without MPS that launch waits milliseconds for its
// time slice, so one in the program's context is tried first, from a thread that may block.
#pragma once

#include <atomic>
#include <chrono>
#include <isomem/support/cuda/context.hpp>
#include <span>
#include <thread>

#include "cuda/copy_list.hpp"

namespace isomem::proxy {

class CopyKernel {
 public:
  CopyKernel(CUcontext programs_context, CUcontext own_context, CUdevice device);
  CopyKernel(const CopyKernel&) = delete;
  CopyKernel& operator=(const CopyKernel&) = delete;
  ~CopyKernel();

  std::span<const ListedCopy> listed() const { return {shared_->list.copies, shared_->list.count}; }
  void add(const ListedCopy& copy) { shared_->list.copies[shared_->list.count++] = copy; }
  void clear() { shared_->list.count = 0; }

  // Returns when the listed copies are done. False, with none done or ever to be, if the GPU has no
  // room for a block, which happens only under MPS.
  bool run();

 private:
  // The kernel in one context.
  struct Site {
    support::KeptContext context;
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    CUstream stream = nullptr;
    CopyClaim* claim = nullptr;
    uint64_t launches = 0;
  };
  struct Shared {
    CopyList list;
    CopyClaim claims[2];
  };

  CopyKernel() = default;
  static void open(Site& site, CUcontext context, CopyClaim& claim);
  static bool offer(Site& site);
  static bool has_copied(const Site& site, std::chrono::nanoseconds patience);
  void launch(const Site& site, uint64_t number) const;
  void launch_when_asked();

  Shared* shared_ = nullptr;  // It goes with the proxy's context.
  Site programs_;
  Site own_;
  bool has_mps_ = false;
  std::atomic<uint64_t> asked_{0};  // The last launch in the program's context, or ~0 to stop.
  std::thread launcher_;
};

}  // namespace isomem::proxy
