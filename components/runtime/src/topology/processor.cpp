#include "topology/processor.hpp"

#include <fmt/core.h>

#include <isomem/support/fail.hpp>
#include <isomem/support/services.hpp>

namespace isomem::runtime {

Processor choose_processor(const isomem_services& services, GpuUse use,
                           const std::function<std::unique_ptr<Gpu>()>& open) {
  const auto kind = support::setting(services, "NVSHMEM_HEAP_KIND");
  if (kind != "device" && !use.has_context && !use.has_device_code) return {};
  const bool host_heap = kind == "sysmem";
  try {
    return {host_heap ? ISOMEM_MEMORY_HOST : ISOMEM_MEMORY_DEVICE, open()};
  } catch (const support::Error& failure) {
    const std::string cause = failure.what();
    if (host_heap && !use.has_context) {
      support::log(services, ISOMEM_LOG_INFO, "init",
                   fmt::format("running without a GPU: {}", cause));
      return {};
    }
    const std::string reason = use.has_context    ? "a CUDA context is current"
                               : kind == "device" ? "NVSHMEM_HEAP_KIND is DEVICE"
                                                  : "the program contains device code";
    support::fail(failure.status(), "a GPU is wanted, as {}, but cannot be used: {}{}", reason,
                  cause, host_heap ? "" : ". NVSHMEM_HEAP_KIND=SYSMEM runs without one");
  }
}

}  // namespace isomem::runtime
