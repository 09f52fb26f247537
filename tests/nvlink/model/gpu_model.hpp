// A model of libcuda.so.1, for tests only. GPU memory is memfd memory, so the CPU can do the work
// of kernels. Each process has one GPU, numbered by its rank.
//
// The model returns an error wherever the driver's manual specifies one. Where the manual says that
// behaviour is undefined or that a call blocks for ever, it aborts with a message.
#pragma once

#include <cstddef>
#include <vector>

#pragma GCC visibility push(default)
namespace gpu_model {

// The initial values come from the environment variables GPU_MODEL_GPUS_PER_HOST,
// GPU_MODEL_GPUS_PER_RACK and GPU_MODEL_MULTICAST.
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

// Makes `function` fail once, after `successes` more successful calls. Null cancels that.
void fail(const char* function, int successes = 0);
int calls(const char* function);
// The streams, events, modules, plain memory and host registrations that this process holds.
size_t live_resources();
// Those, and its VMM handles, mappings and reservations.
size_t live_objects();

// Does what cudaDeviceReset does: destroys the primary context and its resources. The next
// cuDevicePrimaryCtxRetain creates a new context at the same address.
void reset_device();

// The CPU cannot use a multicast address itself, so this returns the address of each member's copy.
// They are valid until the multicast range is unmapped, or a peer unbinds that memory.
std::vector<char*> multicast_targets(const void* address);

// For the model itself: counts a call, and returns whether it must fail.
bool enter(const char* function);
[[noreturn]] void violation(const char* rule);

}  // namespace gpu_model
#pragma GCC visibility pop
