// A job of proxies in one process, which a test drives from outside.
#pragma once

#include <functional>
#include <isomem/testing/thread_job.hpp>

#include "fabric.hpp"
#include "proxy.hpp"

namespace isomem::proxy::test {

inline constexpr uint64_t kRegionBytes = 128 << 10;
inline constexpr uint64_t kHeapBytes = 3 * kRegionBytes;
inline constexpr uint64_t kScratchBytes = 4096;

struct Config {
  const char* name = "";
  uint64_t capabilities = 0;
  bool device_heap = false;
  bool from_kernels = false;  // Requests go through the ring, from threads that play kernels.
  bool has_transport = true;
  int pes = 2;
  uint32_t queues = 0;  // How many queues the program has created.
};

class Cluster;

// kThreadPrivate stands for shared or local memory, which the proxy cannot address.
enum class KernelMemory { kGlobal, kThreadPrivate };

struct Pe {
  // Issues a request from the host, or through the ring if the Config says so.
  uint64_t request(const isomem_request& what);
  uint64_t from_kernel(const isomem_request& what, KernelMemory operand = KernelMemory::kGlobal);

  void put(uint64_t offset, const void* source, uint64_t bytes, int32_t pe, uint8_t flags = 0);
  void get(void* dest, uint64_t offset, uint64_t bytes, int32_t pe, uint8_t flags = 0);
  void put_word(const char* symmetric, uint64_t value, int32_t pe, uint8_t flags = 0);
  uint64_t atomic(uint64_t offset, const Atomic& what, int32_t pe, uint8_t flags);
  void order(uint8_t kind, int32_t pe = ISOMEM_ALL_PES, uint32_t queue = ISOMEM_ALL_QUEUES) {
    request({.kind = kind, .pe = pe, .queue = queue});
  }

  // The heap as this PE's own code sees it.
  char* own(uint64_t offset = 0) const;
  uint64_t own_word(uint64_t offset) const { return load_word(own(offset), sizeof(uint64_t)); }
  // The failures reported through the `failed` callback, one on each line.
  std::string failures();

  Cluster* cluster = nullptr;
  int32_t rank = 0;
  char* heap = nullptr;
  std::vector<uint64_t> host_heap;
  alignas(8) char scratch[kScratchBytes] = {};
  std::vector<int64_t> heap_offsets;

  isomem_report_queue report_queue{};
  isomem_host_hooks host_hooks{};
  isomem_host_hooks kernel_hooks{};
  isomem_state host_state{};
  isomem_state kernel_state{};
  std::atomic<int64_t> last_awaited_pe = -2;
  std::atomic<uint64_t> polls_while_waiting = 0;
  std::atomic<bool> reported_blocked_copy = false;
  std::mutex mutex;
  std::string reported_failures;
  std::unique_ptr<Proxy> proxy;
};

class Cluster {
 public:
  // `prepare` may adjust the public members before any PE uses them.
  explicit Cluster(const Config& how, const std::function<void(Cluster&)>& prepare = {});

  Pe& operator[](int32_t pe) { return pes_[pe]; }
  void on_all(const std::function<void(Pe&)>& body);

  Config config;
  DeviceMemory device_memory;
  DeviceBehaviour device;
  Fabric fabric;
  testing::ThreadJob job;
  const isomem_transport_plugin* plugin = Fabric::plugin();
  uint64_t max_queued_tasks = kMaxQueuedTasks;
  // A real GPU, if these are set, and not the fake one.
  void* cuda_context = nullptr;
  std::function<char*()> allocate_device_heap = [this] {
    return device_memory.allocate(kHeapBytes);
  };

 private:
  void start(Pe& pe, const isomem_job& own_job);

  std::vector<Pe> pes_;
};

// Waits without driving any proxy, and returns whether `condition` became true in time.
bool eventually(const std::function<bool()>& condition);
// The status and message of what `body` throws.
Error error_of(const std::function<void()>& body);

}  // namespace isomem::proxy::test
