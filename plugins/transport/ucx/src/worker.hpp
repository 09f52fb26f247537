// A UCP context and worker on the network devices that the settings allow.
#pragma once

#include <isomem/abi/transport.h>
#include <ucp/api/ucp.h>

#include <string>

#include <isomem/plugin/transport/pool.hpp>
#include <isomem/support/fail.hpp>
#include <isomem/support/services.hpp>
#include "library.hpp"

namespace isomem::ucx {

inline void check(ucs_status_t status, const char* call) {
  if (status == UCS_OK) return;
  support::fail(ISOMEM_ERROR_NETWORK, "{}: {}", call, ISOMEM_UCX(ucs_status_string)(status));
}

struct Address {
  uint8_t bytes[ISOMEM_TRANSPORT_ADDRESS_BYTES];
};

struct Worker {
  explicit Worker(const isomem_transport_args& args);

  Address address() const;
  bool reaches_gpu_memory() const;

  std::string devices;
  bool has_rdma = false;
  plugin::Handle<ucp_context, ISOMEM_UCX(ucp_cleanup)> context;
  plugin::Handle<ucp_worker, ISOMEM_UCX(ucp_worker_destroy)> handle;
};

}  // namespace isomem::ucx
