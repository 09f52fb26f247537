// The host's half of IBGDA: it sets the queues up, and carries the host's own requests.
//
// With a GPU, kernels have queues of their own, and the host uses the NIC only for atomics, which
// must all take one route. Without one, the host's threads do all that kernels would.
#pragma once

#include <isomem/abi/state.h>

#include "doorman.hpp"
#include "nic_regions.hpp"

namespace isomem::runtime {

struct IbgdaConfig {
  const isomem_job& job;
  // Either may throw.
  std::function<const isomem_nic_plugin*()> load_plugin;
  std::function<std::unique_ptr<Bridge>()> open_bridge;
  Memory* gpu;           // Or null.
  bool kernels_lack_it;  // Some were compiled without it.
  const char* gpu_pci_address;
  int32_t node_rank;
  int32_t heap_memory;
  isomem_state& host_state;  // Gets the host's table.
  std::function<uint64_t(const isomem_request&)> proxy;
  Doorman::Report failed;
};

class Ibgda {
 public:
  // Collective. If any PE cannot use it, all get null, and one warns.
  static std::unique_ptr<Ibgda> start(const IbgdaConfig& config);

  isomem_ibgda* kernels_table() const { return kernels_ ? kernels_->table() : nullptr; }
  std::string description() const;

  // A heap's observer: see isomem_heap_config.
  void attach(const isomem_group& group, const isomem_region& region);
  void detach(const isomem_region& region) { regions_->detach(region); }

  // From any host thread. A QUIET also covers what finished kernels left in their queues.
  uint64_t execute(const isomem_request& request);

 private:
  explicit Ibgda(const IbgdaConfig& config);

  void open();
  std::vector<QueueSet*> sets();
  void try_out();
  uint64_t run_trial_request(const isomem_request& request);
  uint64_t submit(const isomem_request& request, bool may_post);
  void follow_kernels();

  IbgdaConfig config_;
  HostMemory host_memory_;
  std::unique_ptr<Nic> nic_;
  std::unique_ptr<QueueSet> hosts_;
  std::unique_ptr<QueueSet> kernels_;
  std::unique_ptr<NicRegions> regions_;
  isomem_region own_words_{};  // In the same memory as the heap: see OwnWord.
  std::once_flag warned_;
  std::mutex following_;
  std::vector<uint64_t> followed_;  // Each kernel queue's stamp at the last host quiet.
  std::unique_ptr<Doorman> doorman_;
};

}  // namespace isomem::runtime
