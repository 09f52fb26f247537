// The model runs no kernels, so the CPU runs their algorithms, on the state that they would get.
#pragma once

#include <isomem/component/runtime.h>

namespace isomem::nvlink {

// Combines the GPU's heap, teams and routes with the CPU's means of waiting and of reaching the
// proxy.
inline isomem_state state_for_cpu(const isomem_runtime_view& view) {
  isomem_state state = *view.device_state;
  state.report_queue = view.host_state->report_queue;
  state.host = view.host_state->host;
  state.ring = nullptr;
  return state;
}

}  // namespace isomem::nvlink
