// The proxy's C interface. A call that returns no status can fail only for lack of memory.
#include <algorithm>

#include "proxy.hpp"

using isomem::proxy::Device;
using isomem::proxy::Proxy;
using isomem::support::ignore_errors;
using isomem::support::to_status;

struct isomem_proxy {
  Proxy self;
};

const char* isomem_proxy_version() { return ISOMEM_PROJECT_VERSION; }

isomem_status isomem_proxy_create(const isomem_proxy_config* config, isomem_proxy** out,
                                  isomem_error* error) {
  const auto open_device = [config]() -> std::unique_ptr<Device> {
    if (config->cuda_context == nullptr) return nullptr;
    return isomem::proxy::open_cuda_device(config->cuda_context, *config->job->services);
  };
  return to_status(error, [&] { *out = new isomem_proxy{{*config, open_device}}; });
}

void isomem_proxy_destroy(isomem_proxy* proxy) { delete proxy; }

const char* isomem_proxy_description(const isomem_proxy* proxy) {
  return proxy->self.description().c_str();
}

const char* isomem_proxy_transport_device(const isomem_proxy* proxy) {
  return proxy->self.transport_device().c_str();
}

uint64_t isomem_proxy_link_bytes_per_second(const isomem_proxy* proxy) {
  return proxy->self.link_bytes_per_second();
}

const isomem_ring* isomem_proxy_ring(const isomem_proxy* proxy) { return proxy->self.ring(); }

isomem_status isomem_proxy_attach(isomem_proxy* proxy, int32_t space, const isomem_group* group,
                                  const isomem_region* region, uint64_t* addresses,
                                  isomem_error* error) {
  return to_status(
      error, [&] { std::ranges::copy(proxy->self.attach(space, *group, *region), addresses); });
}

void isomem_proxy_detach(isomem_proxy* proxy, int32_t space, const isomem_region* region) {
  ignore_errors([&] { proxy->self.detach(space, *region); });
}

void isomem_proxy_open_queues(isomem_proxy* proxy, uint32_t count) {
  proxy->self.open_queues(count);
}

int isomem_proxy_stages_gpu_memory(isomem_proxy* proxy) {
  return proxy->self.stages_gpu_memory() ? 1 : 0;
}

isomem_status isomem_proxy_execute(isomem_proxy* proxy, const isomem_request* request,
                                   uint64_t* result, isomem_error* error) {
  return to_status(error, [&] {
    const uint64_t value = proxy->self.execute(*request);
    if (result != nullptr) *result = value;
  });
}

void isomem_proxy_progress(isomem_proxy* proxy) { proxy->self.progress(); }

void isomem_proxy_fail_peer(isomem_proxy* proxy, int32_t pe, const char* message) {
  ignore_errors([&] { proxy->self.fail_peer(pe, message); });
}

const char* isomem_proxy_peer_failure(isomem_proxy* proxy, int32_t pe) {
  return proxy->self.peer_failure(pe);
}

isomem_status isomem_proxy_register_buffer(isomem_proxy* proxy, void* address, uint64_t bytes,
                                           isomem_error* error) {
  return to_status(error, [&] { proxy->self.register_buffer(address, bytes); });
}

void isomem_proxy_unregister_buffer(isomem_proxy* proxy, void* address) {
  ignore_errors([&] { proxy->self.unregister_buffer(address); });
}
