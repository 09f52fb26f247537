// The component's top: it opens the NICs, sets up and tries out the QPs, and owns the other parts.
#pragma once

#include <isomem/component/ibgda.h>

#include <set>

#include "doorbell_thread.hpp"
#include "first_use.hpp"
#include "memory_regions.hpp"

namespace isomem::ibgda {

// isomem/component/ibgda.h says what the public functions do.
class Ibgda {
 public:
  using OpenMapping =
      std::function<std::unique_ptr<GpuMapping>(void* cuda_context, int32_t heap_memory)>;

  static std::unique_ptr<Ibgda> start(const isomem_ibgda_config& config,
                                      const OpenMapping& open_mapping = open_gpu_mapping);

  isomem_ibgda_state* device_state() const { return kernel_qps_ ? kernel_qps_->state() : nullptr; }
  const std::string& description() const { return description_; }

  void attach(const isomem_group& group, const isomem_region& region, const uint64_t* addresses);
  void detach(const isomem_region& region) { regions_->detach(region); }
  // Returns why a NIC refused, if one did.
  std::optional<std::string> add_queue(const isomem_group& world) {
    return main_qps().add_queue(world);
  }
  uint64_t execute(const isomem_request& request) { return host_requests_->execute(request); }
  void retire_peer(int32_t pe);

 private:
  explicit Ibgda(const isomem_ibgda_config& config) : config_(config) {}

  // Collective: these two throw on all PEs or on none.
  void open_nics(const OpenMapping& open_mapping, uint32_t max_nics);
  void connect();

  void prepare(const OpenMapping& open_mapping);
  void create_qp_sets(QpOptions options);
  void describe(const QpOptions& options);
  std::string report_failure(int32_t pe, const std::string& cause);
  // The set that the program's own queues belong to.
  QpSet& main_qps() const { return kernel_qps_ ? *kernel_qps_ : *host_qps_; }

  isomem_ibgda_config config_;
  std::string description_;
  StateMemory host_memory_;
  StateMemory gpu_memory_{config_};
  GpuMapping host_mapping_;
  std::unique_ptr<GpuMapping> gpu_mapping_;
  std::unique_ptr<Nics> nics_;
  uint32_t agreed_nics_ = 0;  // How many NICs all PEs have set out to use.
  std::unique_ptr<QpSet> host_qps_;
  std::unique_ptr<QpSet> kernel_qps_;  // Null in a job with no GPU.
  std::atomic<bool> needs_ringing_ = false;
  std::unique_ptr<MemoryRegions> regions_;
  std::once_flag warned_of_unregistered_;
  std::mutex reporting_;
  std::set<int32_t> reported_pes_;
  std::unique_ptr<HostRequests> host_requests_;
  // The threads come last, so that they stop before anything else is destroyed.
  DoorbellThread doorbell_thread_;
  std::unique_ptr<FirstUse> first_use_;
};

}  // namespace isomem::ibgda
