// Host puts, gets, signals and ordering calls. The CPU does them on a host heap and the GPU on a
// device heap. Those to a peer that is not mapped go through the proxy.
#pragma once

#include <isomem/core/rma/atomic.hpp>
#include <isomem/core/rma/rma.hpp>

#include "process.hpp"

namespace isomem::sdk {

inline const void* local_operand(const core::Transfer& transfer) {
  return transfer.is_put ? transfer.source : transfer.dest;
}

void host_transfer(Pe& pe, const char* call, const core::Transfer& transfer);
void host_strided(Pe& pe, const char* call, const core::StridedTransfer& strided);
void host_signal(Pe& pe, const char* call, const core::Signal& signal, int target, bool ordered);

// Runs a PUT_VALUE, GET_VALUE or ATOMIC request on a device heap, and returns any value fetched.
uint64_t host_word_on_gpu(Pe& pe, const char* call, const isomem_request& request);

void host_fence(Pe& pe, const char* call);
void host_flush(Pe& pe, const char* call);
void host_quiet(Pe& pe, const char* call);

// Reads the variables of a wait or test, from host or GPU memory.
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
