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

enum class Visibility {
  kAll,
  kOwn,       // As under CUDA_VISIBLE_DEVICES: NVML still lists the others, and imports work.
  kByCgroup,  // NVML lists no other, and no other's memory can be imported.
};

// The initial values come from the environment variables GPU_MODEL_GPUS_PER_HOST,
// GPU_MODEL_GPUS_PER_RACK, GPU_MODEL_MULTICAST and GPU_MODEL_GPUDIRECT.
struct Machine {
  int gpus_per_host = 8;
  int gpus_per_rack = 0;  // A rack is a fabric clique. Zero: there is no fabric.
  bool multicast = false;
  bool gpudirect = false;  // Kernels see a NIC's writes in order, so NICs may use GPU memory.
  int imex_channel = 0;    // Negative: this process may use none.
  int nvml_version = 3;    // The newest nvmlGpuFabricInfo that NVML knows.
  bool has_joined_fabric = true;
  bool has_cluster_id = true;

  Visibility visibility = Visibility::kAll;
  // GPUs have peer access within blocks of this many. Stores arrive only within blocks of the
  // second size; behind ACS or an IOMMU they go to a private copy, and no call fails.
  int gpus_with_access = 1024;
  int gpus_with_stores = 1024;
  int max_peers = 1024;  // How many other GPUs' memory one GPU can have mapped.
  bool peer_atomics = true;
  bool same_device_0 = false;  // Device 0 has one UUID in all processes of a host.
  int pid_namespace = 0;       // Legacy IPC works only within one.
  int driver_version = 99000;  // Before 12030 the attribute of MPS is unknown.
};

Machine& machine();
int own_gpu();
inline bool have_peer_access(int gpu, int other) {
  return gpu / machine().gpus_with_access == other / machine().gpus_with_access;
}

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
