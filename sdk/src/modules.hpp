// The process's device code, each module of which needs its own copy of the GPU's state.
#pragma once

#include "process.hpp"

namespace isomem::sdk {

// Throws if any file of the process was built against headers that this library cannot serve.
void check_client_versions();
void check_version(uint32_t built, const char* what);

// ISOMEM_CODE_*
int device_code();

// Fills in the modules that have come since the last time, and makes `pe` the ready one.
void attach_modules(Pe& pe);
// Empties them again, so that a late kernel traps with a message.
void detach_modules(GpuBackend& gpu) noexcept;

// For a module that the program loaded itself. It is filled in once init is complete.
void add_loaded_root(void* root);
void forget_loaded_root(void* root);

// The CUfunction for a kernel's host stub.
void* find_kernel(const void* host_stub);

}  // namespace isomem::sdk
