// The host's half of IBGDA: it sets the queues up, and carries the host's own requests.
//
// With a GPU, kernels have queues of their own, and the host uses the NIC only for atomics, which
// must all take one route. Without one, the host's threads do all that kernels would.
#pragma once

#include <isomem/component/ibgda.h>

#include "doorman.hpp"
#include "nic_regions.hpp"

namespace isomem::ibgda {

using OpenBridge = std::function<std::unique_ptr<Bridge>()>;

class Ibgda {
 public:
  // Collective. If any PE cannot use it, all get null, and one warns.
  static std::unique_ptr<Ibgda> start(const isomem_ibgda_config& config,
                                      const OpenBridge& open_bridge);

  isomem_ibgda_state* kernels_table() const { return kernels_ ? kernels_->table() : nullptr; }
  const std::string& description() const { return description_; }

  // A heap's observer: see isomem_heap_config.
  void attach(const isomem_group& group, const isomem_region& region);
  void detach(const isomem_region& region) { regions_->detach(region); }

  // Collective, also while kernels run: makes the program's next queue, on all PEs or on none. In
  // the latter case all get the reason.
  std::optional<std::string> add_queue(const isomem_group& world);

  // From any host thread. With a GPU, a QUIET covers all PEs and queues, and also what finished
  // kernels left in theirs.
  uint64_t execute(const isomem_request& request);

 private:
  struct Followed {
    QueueView queue;
    int32_t pe;
    uint64_t stamp;  // At the last host quiet.
  };

  Ibgda(const isomem_ibgda_config& config, const OpenBridge& open_bridge);

  void open(const OpenBridge& open_bridge);
  std::string describe() const;
  std::vector<QueueSet*> sets();
  QueueSet& users() const { return kernels_ ? *kernels_ : *hosts_; }
  void try_out();
  uint64_t run_trial_request(const isomem_request& request);
  uint64_t submit(const isomem_request& request, bool may_post);
  void follow(const QueueBank& bank);
  void follow_kernels();

  isomem_ibgda_config config_;
  std::string description_;
  StateMemory host_memory_;
  StateMemory gpu_memory_{config_};
  std::unique_ptr<Nic> nic_;
  std::unique_ptr<QueueSet> hosts_;
  std::unique_ptr<QueueSet> kernels_;
  std::unique_ptr<NicRegions> regions_;
  std::vector<NicCard> cards_;
  isomem_region own_words_{};  // In the same memory as the heap: see OwnWord.
  std::once_flag warned_;
  std::mutex following_;
  std::vector<Followed> followed_;  // The kernels' queues.
  std::unique_ptr<Doorman> doorman_;
};

}  // namespace isomem::ibgda
