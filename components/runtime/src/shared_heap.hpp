// A heap whose regions the proxy, if there is one, makes known to the network.
#pragma once

#include <isomem/abi/proxy.h>

#include <isomem/support/error.hpp>
#include <memory>

namespace isomem::runtime {

class SharedHeap {
 public:
  // Collective. `space` is an ISOMEM_SPACE_*.
  SharedHeap(isomem_heap_config config, isomem_proxy* proxy, int32_t space)
      : proxy_(proxy), space_(space) {
    config.size = sizeof config;
    if (proxy != nullptr) {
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
    return isomem_proxy_attach(self.proxy_, self.space_, group, region, error);
  }

  static void detach(void* observer, const isomem_region* region) {
    const auto& self = *static_cast<SharedHeap*>(observer);
    isomem_proxy_detach(self.proxy_, self.space_, region);
  }

  isomem_proxy* proxy_;
  int32_t space_;
  isomem_heap* heap_ = nullptr;
};

}  // namespace isomem::runtime
