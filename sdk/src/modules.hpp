// Tracks the process's CUDA modules. Each has a *root*, the constant isomem_device_root, into which
// the library must copy the PE's state before the module's kernels can call the API.
#pragma once

#include "process.hpp"

namespace isomem::sdk {

// Throws if any file of the process was built against headers that this library cannot serve.
void check_client_versions();
void check_version(uint32_t built, const char* what);

// Returns the ISOMEM_CODE_* flags that describe the process's device code.
int device_code();

// Writes the roots of the modules that were added since the last call, and sets ready_pe.
void attach_modules(Pe& pe);
// Clears the roots, so that a kernel that calls the API after finalize traps with a message.
void detach_modules(GpuBackend& gpu) noexcept;

// For a module that the program has loaded itself. Its root is written once init is complete.
void add_loaded_root(void* root);
void forget_loaded_root(void* root);

// The CUfunction for a kernel's host stub.
void* find_kernel(const void* host_stub);

}  // namespace isomem::sdk
