// The software NIC's access to GPU memory. A real NIC never waits behind a program's kernels, which
// may be waiting for it. So this copies as the proxy does, in a CUDA context of its own.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

namespace soft_nic {

class GpuMemory {
 public:
  static bool holds(const void* address);

  // For the GPU of the current context.
  GpuMemory();
  ~GpuMemory();

  // All take effect in order.
  void read(uint64_t address, std::span<char> into);
  void start_write(uint64_t address, std::span<const char> bytes);
  void finish_writes();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace soft_nic
