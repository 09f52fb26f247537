// A stand-in for libcuda.so.1, for tests only. GPU memory is memfd memory, so the CPU can play the
// part of kernels. Each process has one GPU, numbered by its rank.
//
// What the driver's manual refuses, it refuses. What the manual leaves undefined, or says will
// block for good, ends the process with a message.
#pragma once

#include <cstddef>
#include <vector>

#pragma GCC visibility push(default)
namespace gpu_model {

// It starts from the variables GPU_MODEL_GPUS_PER_HOST, _GPUS_PER_RACK and _MULTICAST.
struct Machine {
  int gpus_per_host = 8;
  int gpus_per_rack = 0;  // A rack is a fabric clique. Zero: there is no fabric.
  bool multicast = false;
  int imex_channel = 0;  // Negative: this process may use none.
  int nvml_version = 3;  // The newest nvmlGpuFabricInfo that NVML knows.
  bool has_joined_fabric = true;
  bool has_cluster_id = true;
};

Machine& machine();
int own_gpu();

// The call to `function` that follows `successes` more of them fails. Null withdraws that.
void fail(const char* function, int successes = 0);
int calls(const char* function);
// The streams, events, modules, plain memory and host registrations that this process holds.
size_t live_resources();
// Those, and its VMM handles, mappings and reservations.
size_t live_objects();

// Does what cudaDeviceReset does: destroys the primary context and its resources. The next
// cuDevicePrimaryCtxRetain creates a new context at the same address.
void reset_device();

// Where the CPU finds each device's share of what begins at a multicast address, which it cannot
// use itself. Valid until the multicast range is unmapped, or a peer unbinds that memory.
std::vector<char*> multicast_targets(const void* address);

// For the model's own parts: counts a call, and says whether it must fail.
bool enter(const char* function);
[[noreturn]] void violation(const char* rule);

}  // namespace gpu_model
#pragma GCC visibility pop
