// The host program: a host heap, no CUDA, and stream forms that run at once on the null stream.
#include "harness/platform.hpp"

#include <nvshmem.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <thread>

namespace conformance::platform {
namespace {

void run_stream(std::vector<Task>& tasks, int stream) {
  for (Task& task : tasks) {
    if (task.setting.stream != stream) continue;
    Step& step = task.step;
    if (step.action == kCopy) {
      copy(step.call.dest, step.call.source, step.call.count);
    } else if (step.action == kDelay) {
      usleep(step.call.value);
    } else {
      for (unsigned i = 0; i < step.repetition.repeats; ++i) {
        step.result += task.function->call_on_host(step.call, nullptr);
      }
    }
  }
}

}  // namespace

std::string start() {
  nvshmem_init();
  return "";
}

bool has_gpu() { return false; }
std::vector<Table> tables() { return {host_table()}; }

void* allocate(size_t bytes) { return std::aligned_alloc(256, (bytes + 255) / 256 * 256); }
void release(void* memory) { std::free(memory); }
void copy(void* to, const void* from, size_t bytes) { std::memcpy(to, from, bytes); }

void execute(std::vector<Task>& tasks) {
  bool used[kStreams] = {};
  for (const Task& task : tasks) used[task.setting.stream] = true;
  std::vector<std::thread> threads;
  for (int stream = 1; stream < kStreams; ++stream) {
    if (used[stream]) threads.emplace_back([&tasks, stream] { run_stream(tasks, stream); });
  }
  run_stream(tasks, 0);
  for (std::thread& thread : threads) thread.join();
}

}  // namespace conformance::platform
