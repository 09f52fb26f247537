#include "report.hpp"

#ifdef ISOMEM_WITH_CUDA
#include <isomem/support/cuda/driver.hpp>
#endif

namespace isomem::info {

#ifdef ISOMEM_WITH_CUDA
namespace {

// Makes no context, so it takes no GPU memory and works on a GPU in exclusive mode.
Gpu describe_gpu(int ordinal) {
  CUdevice device = 0;
  ISOMEM_CU(cuDeviceGet, &device, ordinal);
  const auto attribute = [device](CUdevice_attribute which) {
    int value = 0;
    ISOMEM_CU(cuDeviceGetAttribute, &value, which, device);
    return value;
  };
  char name[256] = {};
  char pci_address[32] = {};
  size_t bytes = 0;
  ISOMEM_CU(cuDeviceGetName, name, sizeof name - 1, device);
  ISOMEM_CU(cuDeviceGetPCIBusId, pci_address, sizeof pci_address - 1, device);
  ISOMEM_CU(cuDeviceTotalMem, &bytes, device);
  return {name, pci_address,
          std::to_string(attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)) + "." +
              std::to_string(attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)),
          bytes, attribute(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) != 0};
}

}  // namespace

Gpus gather_gpus() {
  Gpus gpus;
  try {
    int version = 0;
    ISOMEM_CU(cuDriverGetVersion, &version);
    gpus.driver_version =
        std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
    ISOMEM_CU(cuInit, 0);
    int count = 0;
    ISOMEM_CU(cuDeviceGetCount, &count);
    for (int ordinal = 0; ordinal < count; ++ordinal) gpus.devices.push_back(describe_gpu(ordinal));
  } catch (const support::Error& error) {
    gpus.problem = error.what();
  }
  return gpus;
}
#else
Gpus gather_gpus() { return {.problem = "this build has no CUDA support"}; }
#endif

}  // namespace isomem::info
