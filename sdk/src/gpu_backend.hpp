// All that the API needs of CUDA, so that the rest of it builds and reads without the toolkit.
#pragma once

#include <isomem/api/types.h>
#include <isomem/component/runtime.h>

#include <chrono>
#include <functional>
#include <memory>

#include "../kernels/arguments.hpp"

namespace isomem::sdk {

using Stream = isomem_stream;

struct LaunchShape {
  uint32_t blocks;
  uint32_t threads;
};

// A user's kernel, with its blocks.
struct UserKernel {
  void* function;
  isomem_dim3 block;
  void** arguments;
  size_t shared_bytes;
  void* attributes = nullptr;  // An array of cudaLaunchAttribute.
  unsigned attribute_count = 0;
};

// Which of the program's streams a call must look at before it meets other PEs. Looking at all
// takes a kernel's launch, which is several barriers' time.
enum class Covers { kDefaultStreams, kAllStreams };

// Any thread may call it, whatever its current context.
class GpuBackend {
 public:
  virtual ~GpuBackend() = default;

  virtual bool is_device(int ordinal) = 0;

  // Memory.
  virtual bool is_gpu_accessible(const void* address) = 0;
  virtual bool is_cpu_accessible(const void* address) = 0;
  virtual void write_root(void* root, const isomem_state& state) = 0;

  // Queued work.
  virtual void copy(void* to, const void* from, size_t bytes, Stream stream) = 0;
  virtual void copy_strided(char* to, const char* from, core::Strides strides, size_t count,
                            Stream stream) = 0;
  virtual void* function_of(Kernel kernel) = 0;
  // For a kernel that begins with await_earlier_kernels.
  virtual void launch(void* function, LaunchShape shape, const void* first, const void* second,
                      Stream stream) = 0;
  // A barrier of stream operations, which takes no time slice. The team is mapped.
  virtual void enqueue_memop_barrier(int team, Stream stream) = 0;
  // Runs `queue`, whose work on `stream` then follows the team's last collective on any stream.
  virtual void enqueue_in_team_order(int team, Stream stream,
                                     const std::function<void()>& queue) = 0;
  // Waits for the collectives that were queued in that way, and for nothing else.
  virtual void wait_for_team(int team) = 0;
  // Before the team's scratch goes to another. It waits for the team's queued collectives.
  virtual void forget_team(int team) = 0;
  virtual uint32_t sm_count() = 0;

  // One block, unless the kernel's attributes say otherwise.
  virtual isomem_dim3 cluster_of(const UserKernel& kernel) = 0;
  virtual int resident_blocks(const UserKernel& kernel) = 0;
  virtual void launch_cooperatively(const UserKernel& kernel, isomem_dim3 grid, Stream stream) = 0;

  // Host calls' transfers go in order on one stream, where nothing ever waits for a peer.
  // finish_transfers costs nothing unless one has been noted since the last time.
  virtual Stream transfer_stream() = 0;
  virtual void note_transfer() = 0;
  virtual void finish_transfers() = 0;
  // Lends `queue` a stream and a word that kernels can write, waits, and returns the word.
  virtual uint64_t run_and_wait(const std::function<void(Stream, uint64_t*)>& queue) = 0;

  virtual void wait_for(Stream stream) = 0;
  virtual void wait_for_all_streams() = 0;
  // Waits for such work as a cudaMemset, but not for ever behind a kernel: see earlier_work.hpp.
  virtual void await_earlier_work(Covers covers, std::chrono::nanoseconds limit) = 0;

  // Runs `work` in this GPU's context, unhindered by graph captures that are under way.
  virtual void run_in_context(const std::function<void()>& work) = 0;
};

// For a runtime that has a CUDA context. Loads the library's kernels.
std::unique_ptr<GpuBackend> open_gpu(isomem_runtime* runtime);

// As cudaSetDevice, but a current context stays if it is on that device.
void select_device(int ordinal);

// None of these loads the driver.
bool has_current_context();
void wait_for_stream_if_any(Stream stream);

// The root of a module that the program loaded, or null if it has none. Checks its version.
void* root_of_module(CUmod_st* module);
void* root_of_library(CUlib_st* library);

}  // namespace isomem::sdk
