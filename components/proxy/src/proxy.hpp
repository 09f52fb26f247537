// One PE's proxy: the engine, the ring and the thread, behind one lock.
#pragma once

#include <isomem/component/proxy.h>

#include <atomic>
#include <mutex>
#include <optional>

#include "engine/engine.hpp"
#include "progress_thread.hpp"
#include "ring/reader.hpp"

namespace isomem::proxy {

// Any thread may call it. See proxy.h for what each call promises.
class Proxy final : ProgressThread::Work {
 public:
  using OpenDevice = std::function<std::unique_ptr<Device>()>;

  // Collective. `open_device` gives null for a PE with no GPU.
  Proxy(const isomem_proxy_config& config, const OpenDevice& open_device,
        uint64_t most_queued_tasks = kMaxQueuedTasks);

  const std::string& description() const { return description_; }
  const isomem_ring* ring() const { return ring_ ? ring_->device_half() : nullptr; }

  void open_queues(uint32_t count);
  uint64_t execute(isomem_request request);
  void progress();
  void fail_peer(int32_t pe, const std::string& message);
  const char* peer_failure(int32_t pe);

  // In attach.cpp.
  void attach(int32_t space, const isomem_group& group, const isomem_region& region);
  void detach(int32_t space, const isomem_region& region);
  void register_buffer(void* address, uint64_t bytes);
  void unregister_buffer(void* address);

 private:
  using Lock = std::unique_lock<std::mutex>;
  class Caller;

  Lock lock();
  Lock lock_for(const isomem_request& request);
  Lock try_lock();
  template <class Ready>
  void wait_until(const isomem_state& state, const isomem_request& request, Ready ready);
  template <class Ready>
  void wait_under_lock(Lock& held, const isomem_state& state, const isomem_request& request,
                       Ready ready);

  void set_off(const isomem_request& request, const Caller* caller);
  bool turn();
  bool read_ring();
  void carry_out(const ValueRun& run);
  void carry_out(const RingReader::Entry& entry);
  void refuse(const RingReader::Entry& entry, const Error& error);
  void announce_notices();

  bool take_turn() override;
  ProgressThread::Rest prepare_to_rest() override;
  void deliver_notices() override;

  isomem_proxy_config config_;
  // For waits that an abort must not end: a transport cannot hand back a caller's buffer early.
  // They end when their peer answers or fails.
  isomem_watch never_aborted_{};
  isomem_state patient_state_;
  std::string description_;

  std::mutex mutex_;
  std::atomic<int> callers_at_lock_ = 0;  // Pollers give way to them.
  std::vector<Notice> notices_;
  std::atomic<bool> has_notices_ = false;
  std::optional<Error> kernel_fault_;  // The first request of a kernel to be refused.
  int prompt_sends_ = 0;
  bool called_since_last_turn_ = false;

  std::unique_ptr<Device> device_;
  std::optional<RingReader> ring_;
  RingLimit ring_limit_;
  std::optional<Engine> engine_;
  std::optional<ProgressThread> thread_;
};

}  // namespace isomem::proxy
