// A heap that registers each of its regions with the proxy and IBGDA, if the job has them.
#pragma once

#include <isomem/component/ibgda.h>
#include <isomem/component/proxy.h>

#include <isomem/support/error.hpp>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace isomem::runtime {

// Either may be null; IBGDA comes only with a proxy.
struct Network {
  isomem_proxy* proxy;
  isomem_ibgda* ibgda;
};

class SharedHeap {
 public:
  // A peer whose memory the driver will not map.
  struct Refusal {
    int32_t pe;
    std::string cause;
  };

  // Collective. `space` is an ISOMEM_SPACE_*.
  SharedHeap(isomem_heap_config config, Network network, int32_t space)
      : network_(network), space_(space) {
    config.size = sizeof config;
    config.observer = this;
    config.attach = [](void* self, const isomem_group* group, const isomem_region* region,
                       isomem_error* error) {
      return support::to_status(error,
                                [&] { static_cast<SharedHeap*>(self)->attach(*group, *region); });
    };
    config.detach = [](void* self, const isomem_region* region) {
      static_cast<SharedHeap*>(self)->detach(*region);
    };
    support::check(isomem_heap_create, &config, &heap_);
  }
  // Collective. Makes a pool for the mapping trial, and shares its first step among all PEs. The
  // network starts later, so that step is registered by the first commit after set_network.
  static std::unique_ptr<SharedHeap> for_trial(isomem_heap_config pool) {
    pool.refused = [](void* self, int32_t pe, const char* cause) {
      static_cast<SharedHeap*>(self)->refusals_.push_back({pe, cause});
    };
    auto made = std::make_unique<SharedHeap>(pool, Network{}, 0);
    made->commit(*pool.job->world, 0, pool.growth_bytes);
    made->tried_step_ =
        isomem_region{0, pool.growth_bytes,
                      isomem_heap_address(made->heap_, 0, pool.job->world->rank), pool.memory};
    return made;
  }
  SharedHeap(const SharedHeap&) = delete;
  SharedHeap& operator=(const SharedHeap&) = delete;
  ~SharedHeap() { isomem_heap_destroy(heap_); }

  isomem_heap* get() const { return heap_; }
  const std::vector<Refusal>& refusals() const { return refusals_; }

  void set_network(Network network, int32_t space) {
    network_ = network;
    space_ = space;
  }

  // For a pool: see isomem_heap_commit.
  void commit(const isomem_group& group, uint64_t offset, uint64_t bytes) {
    if (tried_step_ && offset < tried_step_->bytes) return attach(group, *tried_step_);
    support::check(isomem_heap_commit, heap_, &group, offset, bytes);
  }

  isomem_heap_layout layout() const {
    isomem_heap_layout layout{.size = sizeof layout};
    isomem_heap_get_layout(heap_, &layout);
    return layout;
  }

 private:
  void attach(const isomem_group& group, const isomem_region& region) const {
    if (network_.proxy == nullptr) return;
    std::vector<uint64_t> addresses(group.count);
    support::check(isomem_proxy_attach, network_.proxy, space_, &group, &region, addresses.data());
    if (network_.ibgda == nullptr) return;
    support::check(isomem_ibgda_attach, network_.ibgda, &group, &region, addresses.data());
  }

  void detach(const isomem_region& region) const {
    if (network_.ibgda != nullptr) isomem_ibgda_detach(network_.ibgda, &region);
    if (network_.proxy != nullptr) isomem_proxy_detach(network_.proxy, space_, &region);
  }

  Network network_;
  int32_t space_;
  std::vector<Refusal> refusals_;
  std::optional<isomem_region> tried_step_;
  isomem_heap* heap_ = nullptr;
};

}  // namespace isomem::runtime
