// Lists the GPUs through the CUDA driver.
#include "report.hpp"

#ifdef ISOMEM_WITH_CUDA
#include <fmt/core.h>

#include <isomem/support/cuda/device.hpp>
#endif

namespace isomem::info {

#ifdef ISOMEM_WITH_CUDA
namespace {

// It creates no context, so it takes no GPU memory and works on a GPU in exclusive mode.
GpuInfo describe_gpu(support::CudaDevice device) {
  char name[256] = {};
  size_t bytes = 0;
  ISOMEM_CU(cuDeviceGetName, name, sizeof name - 1, device.handle());
  ISOMEM_CU(cuDeviceTotalMem, &bytes, device.handle());
  return {name, device.pci_address(),
          fmt::format("{}.{}", device.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
                      device.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)),
          bytes, device.has(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)};
}

}  // namespace

Gpus gather_gpus() {
  Gpus gpus;
  try {
    int version = 0;
    ISOMEM_CU(cuDriverGetVersion, &version);
    gpus.driver_version = fmt::format("{}.{}", version / 1000, version % 1000 / 10);
    ISOMEM_CU(cuInit, 0);
    for (int ordinal = 0; ordinal < support::CudaDevice::count(); ++ordinal) {
      gpus.devices.push_back(describe_gpu(support::CudaDevice::from_ordinal(ordinal)));
    }
  } catch (const support::Error& error) {
    gpus.problem = error.what();
  }
  return gpus;
}
#else
Gpus gather_gpus() { return {.problem = "this build has no CUDA support"}; }
#endif

}  // namespace isomem::info
