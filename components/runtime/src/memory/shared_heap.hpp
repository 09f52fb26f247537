// A heap that registers each of its regions with the proxy and IBGDA, if the job has them.
#pragma once

#include <isomem/component/ibgda.h>
#include <isomem/component/proxy.h>

#include <isomem/support/error.hpp>
#include <memory>

namespace isomem::runtime {

// Either may be null; IBGDA comes only with a proxy.
struct Network {
  isomem_proxy* proxy;
  isomem_ibgda* ibgda;
};

class SharedHeap {
 public:
  // Collective. `space` is an ISOMEM_SPACE_*.
  SharedHeap(isomem_heap_config config, Network network, int32_t space)
      : network_(network), space_(space) {
    config.size = sizeof config;
    if (network.proxy != nullptr) {
      config.observer = this;
      config.attach = attach;
      config.detach = detach;
    }
    support::check(isomem_heap_create, &config, &heap_);
  }
  SharedHeap(const SharedHeap&) = delete;
  SharedHeap& operator=(const SharedHeap&) = delete;
  ~SharedHeap() { isomem_heap_destroy(heap_); }

  isomem_heap* get() const { return heap_; }

  isomem_heap_layout layout() const {
    isomem_heap_layout layout{.size = sizeof layout};
    isomem_heap_get_layout(heap_, &layout);
    return layout;
  }

 private:
  static isomem_status attach(void* observer, const isomem_group* group,
                              const isomem_region* region, isomem_error* error) {
    const auto& self = *static_cast<SharedHeap*>(observer);
    return support::to_status(error, [&] {
      support::check(isomem_proxy_attach, self.network_.proxy, self.space_, group, region);
      if (self.network_.ibgda != nullptr) {
        support::check(isomem_ibgda_attach, self.network_.ibgda, group, region);
      }
    });
  }

  static void detach(void* observer, const isomem_region* region) {
    const auto& self = *static_cast<SharedHeap*>(observer);
    if (self.network_.ibgda != nullptr) isomem_ibgda_detach(self.network_.ibgda, region);
    isomem_proxy_detach(self.network_.proxy, self.space_, region);
  }

  Network network_;
  int32_t space_;
  isomem_heap* heap_ = nullptr;
};

}  // namespace isomem::runtime
