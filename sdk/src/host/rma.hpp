// The host's own point-to-point calls: by the CPU on a host heap, by the GPU on a device heap, and
// by the proxy to a peer that is not mapped.
#pragma once

#include <isomem/core/rma/atomic.hpp>
#include <isomem/core/rma/rma.hpp>

#include "process.hpp"

namespace isomem::sdk {

void host_transfer(Pe& pe, const char* call, const core::Transfer& transfer);
void host_strided(Pe& pe, const char* call, const core::StridedTransfer& strided);
void host_signal(Pe& pe, const char* call, const core::Signal& signal, int target, bool ordered);

// A PUT_VALUE, GET_VALUE or ATOMIC on a device heap.
uint64_t host_word_on_gpu(Pe& pe, const char* call, const isomem_request& request);

void host_fence(Pe& pe, const char* call);
void host_flush(Pe& pe, const char* call);
void host_quiet(Pe& pe, const char* call);

// Reads variables for waits and tests, wherever they are.
struct HostReader {
  GpuBackend* gpu;  // Null if the CPU can read them.

  template <class T>
  T operator()(const T* variable) const {
    if (gpu == nullptr) return core::load_polled(variable);
    T value;
    gpu->copy(&value, variable, sizeof value, gpu->transfer_stream());
    gpu->wait_for(gpu->transfer_stream());
    return value;
  }
};

}  // namespace isomem::sdk
