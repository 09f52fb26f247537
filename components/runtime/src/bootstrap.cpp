#include "bootstrap.hpp"

#include <fmt/core.h>

#include <cstring>
#include <isomem/support/fail.hpp>
#include <numeric>

namespace isomem::runtime {
namespace {

[[noreturn]] void refuse_size(const std::string& what) {
  support::fail(ISOMEM_ERROR_INVALID_VALUE, "{}; a job has 1 to {} PEs", what, int{ISOMEM_MAX_PES});
}

}  // namespace

Bootstrap::Bootstrap(const isomem_bootstrap_plugin* plugin, const isomem_runtime_args& args,
                     const isomem_services& services)
    : plugin_(plugin) {
  // Check this first, because the plugin would wait for that many PEs.
  if (args.count > ISOMEM_MAX_PES) refuse_size(fmt::format("nranks is {}", args.count));
  if (plugin != nullptr) {
    const isomem_bootstrap_args open{sizeof open,    &services, args.mpi_comm,
                                     args.unique_id, args.rank, args.count};
    support::check(plugin->open, &open, &handle_, &world_.rank, &world_.count);
    if (world_.count > ISOMEM_MAX_PES || world_.rank < 0 || world_.rank >= world_.count) {
      plugin->close(handle_);
      refuse_size(fmt::format("the {} bootstrap gave rank {} of {}", plugin->name, world_.rank,
                              world_.count));
    }
  }
  ranks_.resize(world_.count);
  std::iota(ranks_.begin(), ranks_.end(), 0);
  world_.pes = ranks_.data();
  world_.allgather = [](void* self, const void* mine, void* all, size_t bytes,
                        isomem_error* error) {
    return static_cast<Bootstrap*>(self)->allgather(mine, all, bytes, error);
  };
}

Bootstrap::~Bootstrap() {
  if (plugin_ != nullptr) plugin_->close(handle_);
}

isomem_status Bootstrap::allgather(const void* mine, void* all, size_t bytes, isomem_error* error) {
  if (plugin_ == nullptr || bytes == 0) {
    std::memmove(all, mine, bytes);
    return ISOMEM_OK;
  }
  waiting_ = true;
  const isomem_status status = plugin_->allgather(handle_, mine, all, bytes, error);
  waiting_ = false;
  if (status != ISOMEM_OK) broken_ = true;
  return status;
}

isomem_job_event Bootstrap::poll() {
  isomem_job_event event{};
  if (plugin_ != nullptr && ISOMEM_HAS_FIELD(isomem_bootstrap_plugin, plugin_, poll) &&
      plugin_->poll != nullptr) {
    plugin_->poll(handle_, &event);
  }
  return event;
}

void Bootstrap::end_job(int status) {
  if (plugin_ != nullptr) plugin_->end_job(handle_, status);
}

}  // namespace isomem::runtime
