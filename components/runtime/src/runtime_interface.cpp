// The runtime's C interface, which turns exceptions into statuses.
#include <algorithm>
#include <isomem/support/error.hpp>
#include <span>

#include "loader/plugin_loader.hpp"
#include "memory/portable_site.hpp"
#include "runtime.hpp"

using isomem::runtime::CallSite;
using isomem::runtime::Health;
using isomem::support::to_status;

const char* isomem_runtime_version() { return ISOMEM_PROJECT_VERSION; }

isomem_status isomem_runtime_make_unique_id(uint8_t id[ISOMEM_UNIQUE_ID_BYTES],
                                            isomem_error* error) {
  return to_status(error, [&] {
    // An invalid setting is reported later by init, which fails on all PEs.
    const isomem::runtime::Services services(std::nothrow);
    const isomem_bootstrap_plugin* plugin =
        isomem::runtime::choose_bootstrap(services.table(), "uid");
    if (!ISOMEM_HAS_FIELD(isomem_bootstrap_plugin, plugin, make_unique_id) ||
        plugin->make_unique_id == nullptr) {
      throw isomem::support::Error(ISOMEM_ERROR_NOT_SUPPORTED, "the uid plugin makes no ids");
    }
    isomem::support::check(plugin->make_unique_id, &services.table(), id);
  });
}

isomem_status isomem_runtime_create(const isomem_runtime_args* args, isomem_runtime** out,
                                    isomem_error* error) {
  return to_status(error, [&] { *out = new isomem_runtime(*args); });
}

isomem_status isomem_runtime_complete(isomem_runtime* runtime, int device_code,
                                      isomem_error* error) {
  return to_status(error, [&] { runtime->complete(device_code); });
}

void isomem_runtime_destroy(isomem_runtime* runtime) {
  if (runtime != nullptr) runtime->finalize();
  delete runtime;
}

const isomem_runtime_view* isomem_runtime_get_view(const isomem_runtime* runtime) {
  return &runtime->view();
}

isomem_status isomem_runtime_reallocate(isomem_runtime* runtime, void* block, uint64_t bytes,
                                        uint64_t alignment, int zeroed,
                                        const isomem_call_site* site, void** out,
                                        isomem_error* error) {
  return to_status(error, [&] {
    if (bytes == 0) runtime->pe().check_free(block);
    *out = runtime->pe().allocations_after_quiet().reallocate(block, bytes, alignment, zeroed != 0,
                                                              CallSite(site));
  });
}

isomem_status isomem_runtime_register_buffer(isomem_runtime* runtime, void* address, uint64_t bytes,
                                             isomem_error* error) {
  return to_status(error, [&] { runtime->register_buffer(address, bytes); });
}

isomem_status isomem_runtime_unregister_buffer(isomem_runtime* runtime, void* address,
                                               isomem_error* error) {
  return to_status(error, [&] { runtime->unregister_buffer(address); });
}

isomem_status isomem_runtime_register_symmetric(isomem_runtime* runtime, void* buffer,
                                                uint64_t bytes, const void* wanted, int flags,
                                                const isomem_call_site* site, void** out,
                                                isomem_error* error) {
  return to_status(error, [&] {
    *out = runtime->pe().allocations_after_quiet().register_buffer(buffer, bytes, wanted, flags,
                                                                   CallSite(site));
  });
}

isomem_status isomem_runtime_unregister_symmetric(isomem_runtime* runtime, void* address,
                                                  uint64_t bytes, const isomem_call_site* site,
                                                  isomem_error* error) {
  return to_status(error, [&] {
    runtime->pe().allocations_after_quiet().unregister_buffer(address, bytes, CallSite(site));
  });
}

void isomem_runtime_name_addresses(isomem_runtime* runtime, isomem_error* error) {
  isomem::support::ignore_errors([&] {
    const std::string named =
        error->message + runtime->monitor().allocations().notes_on(error->message);
    std::snprintf(error->message, sizeof error->message, "%s", named.c_str());
  });
}

isomem_status isomem_runtime_create_queues(isomem_runtime* runtime, int32_t* queues, size_t count,
                                           isomem_error* error) {
  return to_status(error, [&] { runtime->pe().create_queues({queues, count}); });
}

void isomem_runtime_end_job(isomem_runtime* runtime, int status) {
  runtime->monitor().end_job(status);
}

void isomem_runtime_leave(isomem_runtime* runtime, int status) { runtime->leave(status); }

void isomem_runtime_on_abort(isomem_runtime* runtime, void (*release)(void*, int), void* context) {
  runtime->monitor().with_health([&](Health& health) {
    health.on_abort([=](bool is_set) {
      if (release != nullptr) release(context, static_cast<int>(is_set));
    });
  });
}

void isomem_runtime_on_long_wait(isomem_runtime* runtime, int (*is_interrupted)()) {
  runtime->pe().on_long_wait(is_interrupted);
}

void isomem_runtime_set_call_site_finder(const char* (*find)()) {
  isomem::runtime::set_call_site_finder(find);
}

void isomem_runtime_on_status_query(isomem_runtime* runtime, isomem_gpu_work (*look)(void*, int),
                                    void* context) {
  isomem::runtime::GpuWorkProbe::Look bound;
  if (look != nullptr) bound = [=](bool ends) { return look(context, static_cast<int>(ends)); };
  runtime->monitor().with_health([&](Health& health) { health.stalls().gpu_work().set(bound); });
}

void isomem_runtime_survive_failures(isomem_runtime* runtime, int survive) {
  runtime->monitor().with_health([&](Health& health) { health.survive_failures(survive != 0); });
}

void isomem_runtime_resume(isomem_runtime* runtime) {
  runtime->monitor().resolve_suspects();
  const std::vector<int32_t> failed = runtime->monitor().with_health([](Health& health) {
    health.resume();
    return health.liveness().failed_pes();
  });
  isomem::support::ignore_errors([&] {  // If init has failed, there is no PE.
    isomem_ibgda* const ibgda = runtime->pe().ibgda();
    if (ibgda == nullptr) return;
    for (const int32_t pe : failed) isomem_ibgda_retire_peer(ibgda, pe);
  });
}

int32_t isomem_runtime_failed_pes(isomem_runtime* runtime, int32_t* pes, int32_t capacity) {
  runtime->monitor().resolve_suspects();
  const std::vector<int32_t> failed =
      runtime->monitor().with_health([](Health& health) { return health.liveness().failed_pes(); });
  const auto count = static_cast<int32_t>(failed.size());
  std::copy_n(failed.begin(), std::clamp(capacity, 0, count), pes);
  return count;
}

void isomem_runtime_list_warnings(isomem_runtime* runtime, void (*visit)(void*, const char*),
                                  void* context) {
  for (const std::string& warning : runtime->warnings()) visit(context, warning.c_str());
}

int isomem_runtime_has_failed_member(isomem_runtime* runtime, const isomem_group* group) {
  const std::vector<int32_t> failed =
      runtime->monitor().with_health([](Health& health) { return health.liveness().failed_pes(); });
  const std::span members(group->pes, static_cast<size_t>(group->count));
  return std::ranges::find_first_of(failed, members) != failed.end() ? 1 : 0;
}

isomem_status isomem_runtime_inspect(int32_t pid, void (*visit)(void* context, const char* text),
                                     void* context, isomem_error* error) {
  return to_status(error, [&] {
    if (const auto text = isomem::runtime::inspect_process(pid)) visit(context, text->c_str());
  });
}
