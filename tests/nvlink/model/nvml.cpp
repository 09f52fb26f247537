// A model of libnvidia-ml.so.1, for the machine of gpu_model.hpp. It writes its results at the byte
// offsets that nvml.h defines, so that it shares no declaration with the code under test.
#include <cstdint>
#include <cstdio>
#include <cstring>

#include "gpu_model.hpp"

using namespace gpu_model;

namespace {

enum Result { kSuccess, kUninitialized, kInvalidArgument, kNotSupported, kWrongVersion = 25 };

int sessions = 0;

template <class Field>
void set_field(char* info, size_t offset, Field value) {
  std::memcpy(info + offset, &value, sizeof value);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int nvmlInit_v2() {
  if (enter("nvmlInit_v2")) return kNotSupported;
  ++sessions;
  return kSuccess;
}

int nvmlShutdown() {
  enter("nvmlShutdown");
  if (sessions-- == 0) violation("NVML is shut down more often than it was started");
  return kSuccess;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* address, void** device) {
  if (sessions == 0) return kUninitialized;
  char own[16];
  std::snprintf(own, sizeof own, "0000:%02x:00.0", 0xa0 + own_gpu() % machine().gpus_per_host);
  if (enter("nvmlDeviceGetHandleByPciBusId_v2") || strcasecmp(address, own) != 0) {
    return kInvalidArgument;
  }
  *device = &sessions;
  return kSuccess;
}

// Two racks make a cluster, so that neither the cluster nor the clique alone tells racks apart.
int nvmlDeviceGetGpuFabricInfoV(void* device, char* info) {
  if (sessions == 0) return kUninitialized;
  if (device != &sessions) return kInvalidArgument;
  if (machine().gpus_per_rack == 0) return kNotSupported;
  uint32_t version = 0;
  std::memcpy(&version, info, sizeof version);
  if (version != (2 << 24 | 36) && version != (3 << 24 | 40)) return kWrongVersion;
  if (static_cast<int>(version >> 24) > machine().nvml_version) return kWrongVersion;

  const int rack = own_gpu() / machine().gpus_per_rack;
  std::memset(info + 4, 0, (version & 0xff) - 4);
  set_field<uint8_t>(info, 19, machine().has_cluster_id ? 1 + rack / 2 : 0);
  set_field<uint32_t>(info, 24, rack % 2);
  set_field<uint8_t>(info, 28, machine().has_joined_fabric ? 3 : 2);
  return kSuccess;
}

}  // extern "C"
#pragma GCC visibility pop
