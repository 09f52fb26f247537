// A fully initialised PE: its heap, routes and teams, and the isomem_state that the algorithms use.
#pragma once

#include <isomem/support/services.hpp>
#include <optional>

#include "created_queues.hpp"
#include "health/monitor.hpp"
#include "memory/allocations.hpp"
#include "memory/multicast.hpp"
#include "memory/team_memory.hpp"
#include "sanitizer.hpp"
#include "topology/processor.hpp"

namespace isomem::runtime {

// A program that gives init an MPI communicator or a unique id has another way to reach its peers.
enum class OtherSync { kUnlikely, kPossible };

class Pe {
 public:
  // Collective. A failure on one PE is thrown on all.
  Pe(const Membership& members, Monitor& monitor, int device_code, OtherSync other_sync);
  Pe(const Pe&) = delete;
  Pe& operator=(const Pe&) = delete;

  void describe(isomem_runtime_view& view) const;
  isomem_proxy* proxy() const { return proxy_.get(); }
  // Null also if the proxy carries only host barriers, between the hosts of one NVLink clique.
  isomem_proxy* heap_proxy() const { return heap_needs_proxy() ? proxy() : nullptr; }
  isomem_ibgda* ibgda() const { return ibgda_.get(); }  // Null unless it is in use.
  const isomem_group& world() const { return *isomem_teams_group(teams_.get(), ISOMEM_TEAM_WORLD); }

  void create_queues(std::span<int32_t> queues) { created_queues_->create(world(), queues); }
  void on_long_wait(int (*is_interrupted)()) { hooks_.is_interrupted = is_interrupted; }
  void quiet();
  // These two do nothing without the sanitizer. The second reports incomplete uses of a block.
  void quiet_sanitizer() const;
  void check_free(const void* block) const;
  // Completes this PE's transfers first, since they must not outlive the blocks that they access.
  Allocations& allocations_after_quiet();

 private:
  Gpu* gpu() const { return processor_.gpu.get(); }
  void* context() const { return gpu() != nullptr ? gpu()->context() : nullptr; }
  bool has_device_heap() const { return processor_.heap_memory == ISOMEM_MEMORY_DEVICE; }
  bool has_transport() const { return !topology_.transport_reason.empty(); }
  bool heap_needs_proxy() const { return topology_.atomics != AtomicRoute::kNative; }
  bool atomics_need_transport() const { return topology_.atomics == AtomicRoute::kTransport; }
  bool sanitizes() const { return support::flag_setting(services_, "NVSHMEM_SANITIZE"); }
  bool is_in_fabric() const { return topology_.in_fabric[members_.me()]; }

  GpuRecord open_processor(bool has_device_code);
  std::vector<PeRecord> gather_records(bool has_device_code);
  void log_routes(const std::vector<PeRecord>& pes, const TopologyOptions& options) const;
  void make_host_state(bool oversubscribed);
  std::vector<const isomem_transport_plugin*> list_transports() const;
  void start_proxy();
  void start_ibgda(int device_code);
  void start_sanitizer(OtherSync other_sync);
  Network network() const { return {heap_proxy(), ibgda_.get()}; }
  isomem_status execute(const isomem_request* request, uint64_t* result, isomem_error* error);
  void make_heap();
  void fill_device_state();
  isomem_heap_config device_scratch_config(const Topology& topology) const;
  void make_teams(std::unique_ptr<SharedHeap> tried_scratch);

  const Membership& members_;
  const isomem_services& services_;
  Monitor& monitor_;
  ReportQueue::Pages* reports_for_gpu_ = nullptr;
  Processor processor_;
  HostMemory host_memory_;
  Topology topology_;
  std::unique_ptr<BlockTable> blocks_;  // With NVSHMEM_CHECK.
  isomem_host_hooks hooks_{};
  isomem_state host_state_{};
  isomem_state device_state_{};
  std::vector<int64_t> heap_offsets_;
  uint64_t* committed_on_gpu_ = nullptr;
  std::unique_ptr<isomem_proxy, std::function<void(isomem_proxy*)>> proxy_;
  std::unique_ptr<isomem_ibgda, void (*)(isomem_ibgda*)> ibgda_{nullptr, isomem_ibgda_destroy};
  std::optional<CreatedQueues> created_queues_;
  std::unique_ptr<SharedHeap> heap_;
  std::optional<Sanitizer> sanitizer_;
  std::unique_ptr<TeamMemory> host_teams_;
  std::unique_ptr<TeamMemory> device_teams_;
  std::optional<Multicast> multicast_;
  std::unique_ptr<isomem_teams, void (*)(isomem_teams*)> teams_{nullptr, isomem_teams_destroy};
  std::unique_ptr<Allocations> allocations_;
};

}  // namespace isomem::runtime
