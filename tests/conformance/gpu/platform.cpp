// The GPU program: real streams and kernels, on a device heap or a system-memory one.
#include "harness/platform.hpp"

#include <cuda_runtime.h>
#include <nvshmem.h>
#include <unistd.h>

#include <cstdio>
#include <map>

#include "gpu/kernels.hpp"
#include "harness/api.hpp"

namespace conformance::platform {
namespace {

cudaStream_t streams[kStreams];

// A CUDA error ends the job: no later result would count, and the other PEs would wait for ever.
void check(cudaError_t status, const char* what) {
  if (status == cudaSuccess) return;
  std::printf("PE %d: %s: %s\n", nvshmem_my_pe(), what, cudaGetErrorString(status));
  std::fflush(stdout);
  nvshmem_global_exit(1);
}
#define CUDA(call) check(call, #call)

bool runs_in_kernel(const Task& task) {
  return on_device(task.step.form) ||
         (task.step.form == Form::kStream && task.step.action == kDelay);
}

bool can_share_launch(const Setting& a, const Setting& b) {
  return a.stream == b.stream && a.block.x == b.block.x && a.block.y == b.block.y &&
         a.block.z == b.block.z;
}

class Executor {
 public:
  explicit Executor(std::vector<Task>& tasks) : tasks_(tasks) {
    for (const Task& task : tasks) steps_.push_back(task.step);
    device_steps_ = static_cast<Step*>(allocate(steps_.size() * sizeof(Step)));
    copy(device_steps_, steps_.data(), steps_.size() * sizeof(Step));
  }
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor() {
    for (const auto& [number, graph] : graphs_) CUDA(cudaGraphExecDestroy(graph));
    release(device_steps_);
  }

  void run() {
    for (size_t first = 0, last = 0; first < tasks_.size(); first = last) {
      const Setting& setting = tasks_[first].setting;
      while (last < tasks_.size() && tasks_[last].setting.graph == setting.graph) ++last;
      setting.graph == kNoGraph ? issue(first, last) : replay(first, last);
    }
    CUDA(cudaDeviceSynchronize());
    copy(steps_.data(), device_steps_, steps_.size() * sizeof(Step));
    for (size_t i = 0; i < tasks_.size(); ++i) tasks_[i].step.result += steps_[i].result;
  }

 private:
  void replay(size_t first, size_t last) {
    const Setting& setting = tasks_[first].setting;
    cudaGraphExec_t& executable = graphs_[setting.graph];
    if (executable == nullptr) {
      cudaGraph_t graph = nullptr;
      CUDA(cudaStreamBeginCapture(streams[setting.stream], cudaStreamCaptureModeGlobal));
      issue(first, last);
      CUDA(cudaStreamEndCapture(streams[setting.stream], &graph));
      CUDA(cudaGraphInstantiate(&executable, graph, 0));
      CUDA(cudaGraphDestroy(graph));
    }
    CUDA(cudaGraphLaunch(executable, streams[setting.stream]));
    queued_[setting.stream] = true;
  }

  void issue(size_t first, size_t last) {
    while (first < last) {
      Task& task = tasks_[first];
      const int stream = task.setting.stream;
      if (task.step.form == Form::kHost && queued_[stream])
        CUDA(cudaStreamSynchronize(streams[stream]));
      queued_[stream] = task.step.form != Form::kHost;
      if (runs_in_kernel(task)) {
        first = launch(first, last);
      } else {
        call_from_host(task);
        ++first;
      }
    }
  }

  // Launches as many steps as one kernel can take, and gives the first that it could not.
  size_t launch(size_t first, size_t last) {
    const Setting& setting = tasks_[first].setting;
    Launcher launcher = nullptr;
    size_t next = first;
    for (; next < last; ++next) {
      const Task& task = tasks_[next];
      if (!runs_in_kernel(task) || !can_share_launch(setting, task.setting)) break;
      if (task.function == nullptr) continue;
      if (launcher != nullptr && launcher != task.function->launch) break;
      launcher = task.function->launch;
    }
    if (launcher == nullptr) launcher = mixed_table().functions->launch;
    launcher(device_steps_ + first, static_cast<int>(next - first), setting.block,
             streams[setting.stream]);
    CUDA(cudaGetLastError());
    return next;
  }

  static void call_from_host(Task& task) {
    Step& step = task.step;
    cudaStream_t stream = streams[task.setting.stream];
    if (step.action == kCopy) {
      CUDA(cudaMemcpyAsync(step.call.dest, step.call.source, step.call.count, cudaMemcpyDefault,
                           stream));
      if (step.form == Form::kHost) CUDA(cudaStreamSynchronize(stream));
    } else if (step.action == kDelay) {
      usleep(step.call.value);
    } else {
      for (unsigned i = 0; i < step.repetition.repeats; ++i) {
        step.result += task.function->call_on_host(step.call, stream);
      }
    }
  }

  std::vector<Task>& tasks_;
  std::vector<Step> steps_;
  Step* device_steps_;
  std::map<int, cudaGraphExec_t> graphs_;
  bool queued_[kStreams] = {};
};

}  // namespace

std::string start() {
  int devices = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&devices); status != cudaSuccess) {
    return std::string("no GPU: ") + cudaGetErrorString(status);
  }
  nvshmem_init();
  CUDA(cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % devices));
  nvshmem_barrier_all();
  for (int stream = 0; stream < kNullStream; ++stream) {
    CUDA(cudaStreamCreateWithFlags(&streams[stream], cudaStreamNonBlocking));
  }
  // CUDA loads a kernel at its first launch, and the load can block behind a kernel that is
  // spinning.
  for (const Table& table : tables()) {
    if (table.functions->launch != nullptr) table.functions->launch(nullptr, 0, {}, nullptr);
  }
  CUDA(cudaGetLastError());
  CUDA(cudaDeviceSynchronize());
  return "";
}

bool has_gpu() { return true; }

std::vector<Table> tables() {
  std::vector<Table> all{host_table(), mixed_table(), every_name_table()};
  if (every_reduction_table != nullptr) all.push_back(every_reduction_table());
  return all;
}

void* allocate(size_t bytes) {
  void* memory = nullptr;
  CUDA(cudaMalloc(&memory, bytes));
  return memory;
}

void release(void* memory) { CUDA(cudaFree(memory)); }

void copy(void* to, const void* from, size_t bytes) {
  CUDA(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, streams[0]));
  CUDA(cudaStreamSynchronize(streams[0]));
}

void execute(std::vector<Task>& tasks) {
  if (!tasks.empty()) Executor(tasks).run();
}

}  // namespace conformance::platform
