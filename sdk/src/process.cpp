// Init, deferred init, finalize, and what happens at exit and fork.
#include "process.hpp"

#include <isomem/api/extensions.h>
#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <isomem/core/collective/collective.hpp>
#include <isomem/support/agreement.hpp>
#include <isomem/support/cuda/availability.hpp>
#include <isomem/support/fail.hpp>
#include <mutex>
#include <optional>
#include <utility>

#include "api/error_boundary.hpp"
#include "host/mixed_forms.hpp"
#include "modules.hpp"
#include "nested_init.hpp"
#include "profiling.hpp"

namespace isomem::sdk {

std::atomic<Pe*> ready_pe{nullptr};

namespace {

using support::check;
using support::Error;

struct Process {
  std::recursive_mutex mutex;
  int inits = 0;
  std::atomic<uint64_t> finished_jobs{0};
  std::optional<int> device;     // The cuda_device_id of init's attributes.
  std::optional<Error> failure;  // Why the last init failed. Later calls report it again.
  std::atomic<isomem_runtime*> runtime{nullptr};
  std::unique_ptr<Pe> pe;
  uint32_t early_empty_allocations = 0;  // Those made before there was a world team to count them.
  NestedInitCheck nested_inits;
  bool has_handlers = false;
  bool is_forked_child = false;  // A PE's child shares its heap, but has none of its threads.
};

// Never destroyed, since programs call the library from their own static destructors.
Process& process() {
  static auto* const instance = new Process;
  return *instance;
}

void mark_forked_child() {
  if (process().runtime == nullptr) return;
  process().is_forked_child = true;
  ready_pe = nullptr;
}

// Call this before taking any lock, which one of the parent's threads may have held at the fork.
void refuse_in_forked_child() {
  if (!is_forked_child()) return;
  throw Error(ISOMEM_ERROR_INVALID_VALUE,
              "called in a forked child of a PE; only the process that called init may call it");
}

void leave_job(int status, void*) {
  isomem_runtime* runtime = process().runtime.load();
  if (runtime == nullptr || is_forked_child()) return;
  stop_profiling(ISOMEM_ENDING_EXIT);
  write_profile();
  isomem_runtime_leave(runtime, status);
}

[[noreturn]] void refuse_without_init(Process& self) {
  const std::lock_guard lock(self.mutex);
  if (self.failure) {
    support::fail(self.failure->status(), "init has failed: {}", self.failure->what());
  }
  throw Error(ISOMEM_ERROR_INVALID_VALUE,
              self.finished_jobs != 0
                  ? "called after nvshmem_finalize; call nvshmem_init again first"
                  : "called before nvshmem_init; call that first");
}

int is_caller_interrupted() {
  const isomem_caller* const caller = current_caller();
  if (caller == nullptr || caller->is_interrupted == nullptr) return 0;
  return caller->is_interrupted(caller->context);
}

void complete(Process& self) {
  isomem_runtime* runtime = self.runtime;
  try {
    // A deferred init may be completed by another thread, which needs the device too.
    if (self.device) select_device(*self.device);
    check(isomem_runtime_complete, runtime, device_code());
    const isomem_runtime_view& view = *isomem_runtime_get_view(runtime);
    auto pe = std::make_unique<Pe>(
        Pe{runtime, view, *view.host_state, nullptr, view.heap_memory == ISOMEM_MEMORY_DEVICE});
    if (view.cuda_context != nullptr) {
      support::all_or_none(*view.world, [&] { pe->gpu = open_gpu(runtime); });
    }
    isomem_runtime_on_long_wait(runtime, is_caller_interrupted);
    isomem_runtime_set_call_site_finder(call_site_of_caller);
    pe->traffic = attach_profiling(pe->gpu ? pe->gpu->function_of(Kernel::kMark) : nullptr);
    pe->uses_fast_path = !pe->gpu && !is_profiling();
    core::skip_call(core::find_team(pe->state, ISOMEM_TEAM_WORLD), self.early_empty_allocations);
    self.pe = std::move(pe);
  } catch (const Error& error) {
    self.failure = error;
    throw;
  }
}

void select_device_in_nested_init(Process& self, int device) {
  if (!self.pe) {
    select_device(device);
    self.device = device;
  } else if (self.pe->gpu && self.pe->gpu->is_device(device)) {
    select_device(device);
  } else {
    support::fail(ISOMEM_ERROR_GPU_NOT_SELECTED,
                  "cuda_device_id is {}, but an earlier init has chosen {} GPU; finalize that "
                  "first, or pass -1",
                  device, self.pe->gpu ? "another" : "no");
  }
}

// A context that has been destroyed has no work left.
void finish_gpu_work(GpuBackend& gpu) {
  try {
    gpu.wait_for_all_streams();
  } catch (const Error& error) {
    if (error.status() != ISOMEM_ERROR_GPU_NOT_SELECTED) throw;
  }
}

// Waits for the GPU and for all PEs. Returns the world group, or null if a PE has failed.
const isomem_group* shutdown_barrier(const Pe& pe, const char* call) {
  const bool all_remain = isomem_runtime_failed_pes(pe.runtime, nullptr, 0) == 0;
  const core::Call barrier = pe.waiting_call(call);
  if (pe.gpu) finish_gpu_work(*pe.gpu);
  if (!all_remain) return nullptr;
  require_members_on_host(pe, call, ISOMEM_TEAM_WORLD, ISOMEM_KIND_FINALIZE);
  core::synchronize(barrier, core::Thread(), core::find_team(pe.state, ISOMEM_TEAM_WORLD),
                    core::kBarrier, ISOMEM_KIND_FINALIZE);
  return pe.view.world;
}

// `world` is null unless all PEs are known to be finalizing.
void tear_down(Process& self, const isomem_group* world = nullptr) {
  ready_pe = nullptr;
  if (self.pe && self.pe->gpu) detach_modules(*self.pe->gpu);
  stop_profiling(ISOMEM_ENDING_FINALIZE, world);
  self.pe.reset();
  if (isomem_runtime* runtime = self.runtime.exchange(nullptr)) isomem_runtime_destroy(runtime);
  write_profile();  // This comes last, so that no other PE waits for the file.
  destroy_profile();
}

}  // namespace

isomem_state Pe::state_for_kernels() const {
  isomem_state given = *view.device_state;
  if (traffic == nullptr) return given;
  given.flags |= ISOMEM_STATE_PROFILE;
  given.traffic = traffic;
  given.window_count = given.atomic_window_count = 0;  // Only the slow paths count traffic.
  return given;
}

void start(const char* call, const isomem_runtime_args& args, std::optional<int> device) {
  isomem_call init = plain_call(ISOMEM_PURPOSE_INIT);
  init.name = call;
  init.started_ns = core::clock_ns();
  refuse_in_forked_child();
  Process& self = process();
  const std::shared_ptr<void> entry = self.nested_inits.enter(args);
  const std::lock_guard lock(self.mutex);
  if (self.inits == 0) {
    self.failure.reset();
    self.early_empty_allocations = 0;
    self.nested_inits.note_first(args);
    try {
      check_client_versions();
      isomem_runtime* runtime = nullptr;
      check(isomem_runtime_create, &args, &runtime);
      self.runtime = runtime;
      isomem_runtime_survive_failures(runtime,
                                      static_cast<int>(error_handler().function != nullptr));
      if (!std::exchange(self.has_handlers, true)) {
        on_exit(leave_job, nullptr);
        pthread_atfork(nullptr, nullptr, mark_forked_child);
      }
      start_profiling(runtime);
      const Span span(init);
      self.device = device;
      const isomem_group& world = *isomem_runtime_get_view(runtime)->world;
      const std::vector<uint8_t> has_context = support::gather_or_fail(world, [&]() -> uint8_t {
        if (device) select_device(*device);
        return support::has_current_context() ? 1 : 0;
      });
      // All PEs must complete init in the same call, so one PE without a context defers it for all.
      if (std::ranges::min(has_context) == 1) find_pe_slow_path(IfDeferred::kComplete);
    } catch (const Error& error) {
      self.failure = error;
      tear_down(self);
      throw;
    }
  } else {
    const Span span(init);
    self.nested_inits.check_nested(self.runtime, args);
    if (device) select_device_in_nested_init(self, *device);
  }
  ++self.inits;
}

void stop(const char* call) {
  if (is_forked_child()) return;
  Process& self = process();
  const std::lock_guard lock(self.mutex);
  // Finalize does nothing after a failed init, or after an earlier finalize: programs call it again
  // because nvshmemx_init_status then still says IS_BOOTSTRAPPED.
  if (self.inits == 0 && (self.failure || self.finished_jobs != 0)) return;
  if (self.inits == 0) refuse_without_init(self);
  std::optional<Span> span(std::in_place, call, ISOMEM_PURPOSE_INIT, 0, self.inits == 1);
  if (self.inits == 1) {
    // With an error handler, this PE releases everything even if a peer fails during the barrier.
    const isomem_group* const world =
        or_end_job(call, [&] { return self.pe ? shutdown_barrier(*self.pe, call) : nullptr; });
    span.reset();
    tear_down(self, world);
    self.failure.reset();
    ++self.finished_jobs;
  }
  --self.inits;
}

bool is_forked_child() { return process().is_forked_child; }

void count_empty_allocation() {
  if (is_forked_child()) return;
  Process& self = process();
  const std::lock_guard lock(self.mutex);
  if (self.pe) return core::skip_call(core::find_team(self.pe->state, ISOMEM_TEAM_WORLD));
  ++self.early_empty_allocations;
}

void end_job(int status) {
  if (!is_forked_child()) {
    stop_profiling(ISOMEM_ENDING_JOB);
    write_profile();
  }
  if (isomem_runtime* runtime = process().runtime) isomem_runtime_end_job(runtime, status);
  std::exit(status);
}

isomem_runtime* runtime_or_null() { return process().runtime; }

int init_status() {
  Process& self = process();
  const std::lock_guard lock(self.mutex);
  if (self.inits == 0 && (self.failure || self.finished_jobs == 0)) {
    return NVSHMEM_STATUS_NOT_INITIALIZED;
  }
  if (!self.pe) return NVSHMEM_STATUS_IS_BOOTSTRAPPED;
  return self.pe->view.gpu_sharing == ISOMEM_GPU_EXCLUSIVE ? NVSHMEM_STATUS_IS_INITIALIZED
                                                           : NVSHMEM_STATUS_FULL_MPG;
}

uint64_t finished_jobs() { return process().finished_jobs; }

const isomem_runtime_view& bootstrapped_view() {
  const isomem_runtime* runtime = process().runtime;
  if (runtime == nullptr) refuse_without_init(process());
  return *isomem_runtime_get_view(runtime);
}

Pe* find_pe_slow_path(IfDeferred choice) {
  refuse_in_forked_child();
  Process& self = process();
  const std::lock_guard lock(self.mutex);
  if (self.runtime == nullptr || self.failure) refuse_without_init(self);
  if (!self.pe) {
    if (choice == IfDeferred::kReturnNull) return nullptr;
    if (choice == IfDeferred::kRefuse) {
      throw Error(ISOMEM_ERROR_INVALID_VALUE,
                  "there is no symmetric memory yet; call nvshmem_malloc or nvshmem_barrier_all "
                  "first, which finish init");
    }
    complete(self);
  }
  attach_modules(*self.pe);
  return self.pe.get();
}

}  // namespace isomem::sdk
