// libfabric's few exported functions; the rest are reached through its objects.
//
// It is loaded only when it will be used, because the PSM libraries that distributions link into
// it spend 0.2 s on loading and take over SIGINT, SIGTERM and the signals of a crash.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

namespace isomem::libfabric {

struct Library {
  decltype(&fi_getinfo) getinfo;
  decltype(&fi_dupinfo) dupinfo;
  decltype(&fi_freeinfo) freeinfo;
  decltype(&fi_fabric) fabric;
  decltype(&fi_strerror) strerror;
};

inline constexpr const char* kLibrary = "libfabric.so.1";

// Call it only after plugin::load_network_library has loaded kLibrary.
const Library& library();

}  // namespace isomem::libfabric
