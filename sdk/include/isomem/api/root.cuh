// The one piece of state in each module of device code, and how the host library learns of it.
#pragma once

#include <isomem/abi/ibgda.h>
#include <isomem/abi/launch.h>

#include <isomem/core/call/call.hpp>
#include <isomem/core/ibgda/enabled.hpp>

// A module's `has_ibgda`.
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

// Under -rdc this can be constructed before CUDA knows the root, so it only leaves its address.
struct ModuleRegistrar : isomem_module {
  ModuleRegistrar()
      : isomem_module{sizeof(isomem_module), root_address, kernel_function, ISOMEM_MODULE_IBGDA} {
    isomem_add_module(this);
  }
  ~ModuleRegistrar() { isomem_remove_module(this); }

  // A failure here is not the program's, so it must not find it as its last error.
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
