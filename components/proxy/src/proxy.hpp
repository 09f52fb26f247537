// One PE's proxy: the engine, the reader of the kernels' ring and the progress thread, behind one
// lock.
#pragma once

#include <isomem/component/proxy.h>

#include <atomic>
#include <mutex>
#include <optional>

#include "engine/engine.hpp"
#include "progress_thread.hpp"
#include "ring/reader.hpp"

namespace isomem::proxy {

// Thread-safe. isomem/component/proxy.h documents the calls.
class Proxy {
 public:
  using OpenDevice = std::function<std::unique_ptr<Device>()>;

  // Collective. `open_device` returns null on a PE with no GPU.
  Proxy(const isomem_proxy_config& config, const OpenDevice& open_device,
        uint64_t max_queued_tasks = kMaxQueuedTasks);

  const std::string& description() const { return description_; }
  const std::string& transport_device() const { return transport_device_; }
  uint64_t link_bytes_per_second() const { return link_bytes_per_second_; }
  const isomem_ring* ring() const { return ring_ ? ring_->device_half() : nullptr; }

  void open_queues(uint32_t count);
  bool stages_gpu_memory();
  uint64_t execute(isomem_request request);
  void progress();
  void fail_peer(int32_t pe, const std::string& message);
  const char* peer_failure(int32_t pe);

  // In proxy_registration.cpp.
  // Returns each member's address of the region, or nothing without a transport.
  std::vector<uint64_t> attach(int32_t space, const isomem_group& group,
                               const isomem_region& region);
  void detach(int32_t space, const isomem_region& region);
  void register_buffer(void* address, uint64_t bytes);
  void unregister_buffer(void* address);

  // For the progress thread. try_progress polls once, and returns whether anything happened.
  bool try_progress();
  ProgressThread::Sleep prepare_to_sleep();
  void report_failures();

 private:
  using Lock = std::unique_lock<std::mutex>;
  class HostWaiter;

  Lock lock();
  Lock lock_for(const isomem_request& request);
  Lock try_lock();
  template <class Ready>
  void wait_until(const isomem_state& state, const isomem_request& request, Ready ready);
  template <class Ready>
  void wait_under_lock(Lock& held, const isomem_state& state, const isomem_request& request,
                       Ready ready);

  void send_or_batch(const isomem_request& request, const HostWaiter* waiter);
  bool progress_locked();
  bool read_ring();
  void dispatch(const ValueRun& run);
  void dispatch(const RingReader::Entry& entry);
  void fail_request(const RingReader::Entry& entry, const Error& error);
  void wake_for_failures();

  isomem_proxy_config config_;
  // For waits that an abort must not end, because the transport may still be using the caller's
  // buffer. They end when their peer responds or fails.
  isomem_report_queue never_aborted_{};
  isomem_state unabortable_state_;
  std::string description_;
  std::string transport_device_;
  uint64_t link_bytes_per_second_ = 0;

  std::mutex mutex_;
  std::atomic<int> callers_at_lock_ = 0;  // While it is not zero, pollers skip their turn.
  std::vector<FailureEvent> failure_events_;
  std::atomic<bool> has_failure_events_ = false;
  std::optional<Error> kernel_fault_;  // The error of the first kernel request that failed.
  bool has_staged_heap_ = false;
  int eager_sends_ = 0;
  bool called_since_last_poll_ = false;

  std::unique_ptr<Device> device_;
  std::optional<RingReader> ring_;
  RingLimit ring_limit_;
  std::optional<Engine> engine_;
  std::jthread copy_watchdog_;
  std::optional<ProgressThread> thread_;
  std::jthread running_;  // Last, so that it ends while `thread_` still has its value.
};

}  // namespace isomem::proxy
