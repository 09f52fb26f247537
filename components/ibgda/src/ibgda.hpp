// The component's top: it opens the NIC, sets up the QPs, tries them out, and owns the other parts.
#pragma once

#include <isomem/component/ibgda.h>

#include <set>

#include "doorbell_thread.hpp"
#include "host_requests.hpp"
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

  void attach(const isomem_group& group, const isomem_region& region);
  void detach(const isomem_region& region) { regions_->detach(region); }
  // Returns why a NIC refused, if one did.
  std::optional<std::string> add_queue(const isomem_group& world);
  uint64_t execute(const isomem_request& request) { return host_requests_->execute(request); }
  void retire_peer(int32_t pe) { host_requests_->retire_idle_kernel_qps(pe); }

 private:
  Ibgda(const isomem_ibgda_config& config, const OpenMapping& open_mapping);

  EndpointInfo open_nic(const OpenMapping& open_mapping);
  void try_out_nic();
  uint64_t run_trial_request(const isomem_request& request);
  std::string report_failure(int32_t pe, const std::string& cause);
  std::vector<QpSet*> qp_sets();
  // The set that the program's own queues belong to.
  QpSet& main_qps() const { return kernel_qps_ ? *kernel_qps_ : *host_qps_; }

  isomem_ibgda_config config_;
  std::string description_;
  StateMemory host_memory_;
  StateMemory gpu_memory_{config_};
  std::unique_ptr<Nic> nic_;
  std::unique_ptr<QpSet> host_qps_;
  std::unique_ptr<QpSet> kernel_qps_;  // Null in a job with no GPU.
  std::unique_ptr<MemoryRegions> regions_;
  std::vector<EndpointInfo> endpoints_;
  isomem_region scratch_{};  // See ScratchWord.
  std::once_flag warned_of_unregistered_;
  std::mutex reporting_;
  std::set<int32_t> reported_pes_;
  std::unique_ptr<HostRequests> host_requests_;
  DoorbellThread doorbell_thread_;  // Last, so that it stops before anything else is destroyed.
};

}  // namespace isomem::ibgda
