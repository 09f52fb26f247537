// The *root*: the one constant in each CUDA module that holds the PE's state. Each file registers
// its root with the host library, which fills it in at init.
#pragma once

#include <isomem/abi/ibgda.h>
#include <isomem/abi/launch.h>

#include <isomem/core/call/call.hpp>
#include <isomem/core/ibgda/enabled.hpp>

// The value of a module's `has_ibgda`.
#define ISOMEM_MODULE_IBGDA (ISOMEM_IBGDA ? ISOMEM_IBGDA_REVISION : 0)

// It is in the global namespace so that its name is not mangled, and cuModuleGetGlobal finds it.
#if ISOMEM_RELOCATABLE
inline __constant__ isomem_root isomem_device_root = {
    {}, {}, ISOMEM_ABI_VERSION, ISOMEM_MODULE_IBGDA};
#else
static __constant__ isomem_root isomem_device_root = {
    {}, {}, ISOMEM_ABI_VERSION, ISOMEM_MODULE_IBGDA};
#endif

ISOMEM_BEGIN_CORE
ISOMEM_FN const isomem_state& module_state() { return isomem_device_root.state; }
ISOMEM_END_CORE

#if !defined(__CUDACC_RTC__) && !defined(ISOMEM_BUILDING_LIBRARY)

#include <isomem/api/extensions.h>

namespace isomem {
namespace {

// Under -rdc this may be constructed before the CUDA runtime knows the root. So it only registers
// callbacks, and makes no CUDA call.
struct ModuleRegistrar : isomem_module {
  ModuleRegistrar()
      : isomem_module{sizeof(isomem_module), root_address, kernel_function, ISOMEM_MODULE_IBGDA} {
    isomem_add_module(this);
  }
  ~ModuleRegistrar() { isomem_remove_module(this); }

  // Clears the runtime's last error, so that the program does not take our failure for its own.
  static const char* reason(cudaError_t result) {
    if (result == cudaSuccess) return nullptr;
    static_cast<void>(cudaGetLastError());
    return cudaGetErrorString(result);
  }
  static const char* root_address(void** address) {
    return reason(cudaGetSymbolAddress(address, isomem_device_root));
  }
  static const char* kernel_function(const void* host_stub, void** function) {
    return reason(cudaGetFuncBySymbol(reinterpret_cast<cudaFunction_t*>(function), host_stub));
  }
};

const ModuleRegistrar module_registrar;

}  // namespace
}  // namespace isomem

#endif
