// The symmetric heap, and private buffers.
#include <nvshmem_host.h>

#include <isomem/core/collective/call_tracking.hpp>

#include "api/error_boundary.hpp"
#include "process.hpp"
#include "profiling.hpp"

namespace isomem::sdk {
namespace {

// A call of size zero does not communicate. It is counted instead, and the world team's next
// collective compares the PEs' counts. Until init is complete, the count is kept here.
std::atomic<uint32_t> pending_skipped_calls{0};
std::atomic<uint64_t> job_of_pending_skipped_calls{0};

void count_skipped_calls(const Pe& pe) {
  if (pending_skipped_calls == 0 || job_of_pending_skipped_calls != finished_jobs()) return;
  core::skip_call(core::find_team(pe.state, NVSHMEM_TEAM_WORLD), pending_skipped_calls.exchange(0));
}

void skip_call() {
  if (is_forked_child() || runtime_or_null() == nullptr) return;
  if (job_of_pending_skipped_calls.exchange(finished_jobs()) != finished_jobs())
    pending_skipped_calls = 0;
  ++pending_skipped_calls;
  if (init_status() > NVSHMEM_STATUS_IS_BOOTSTRAPPED) count_skipped_calls(this_pe());
}

enum Contents : bool { kUninitialized, kZeroed };

void* reallocate(const char* call, void* block, size_t bytes, size_t alignment, Contents contents) {
  const bool is_collective = block != nullptr || bytes != 0;
  const Span span(call, ISOMEM_PURPOSE_RESOURCES, bytes, is_collective);
  if (!is_collective) {
    skip_call();
    return nullptr;
  }
  Pe& pe = completed_pe();
  count_skipped_calls(pe);
  pe.waiting_call(call);
  if (pe.gpu) pe.gpu->finish_transfers();
  pe.await_earlier_work(MarkerPolicy::kAlways);
  void* result = nullptr;
  support::check(isomem_runtime_reallocate, pe.runtime, block, bytes, alignment,
                 static_cast<int>(contents), &result);
  return result;
}

void* block_or_null(const char* call, void* block, size_t bytes, size_t alignment = 0,
                    Contents contents = kUninitialized) {
  void* result = nullptr;
  or_status(call, [&] { result = reallocate(call, block, bytes, alignment, contents); });
  return result;
}

}  // namespace
}  // namespace isomem::sdk

using namespace isomem::sdk;
using isomem::support::check;

void* nvshmem_malloc(size_t bytes) { return block_or_null(__func__, nullptr, bytes); }

void* nvshmem_calloc(size_t count, size_t bytes) {
  size_t total = 0;
  if (__builtin_mul_overflow(count, bytes, &total)) total = SIZE_MAX;
  return block_or_null(__func__, nullptr, total, 0, kZeroed);
}

void* nvshmem_align(size_t alignment, size_t bytes) {
  return block_or_null(__func__, nullptr, bytes, alignment);
}

void* nvshmem_realloc(void* block, size_t bytes) { return block_or_null(__func__, block, bytes); }

void nvshmem_free(void* block) {
  if (is_forked_child()) return;
  const char* const call = __func__;
  or_end_job(call, [&] { reallocate(call, block, 0, 0, kUninitialized); });
}

int nvshmemx_buffer_register(void* address, size_t bytes) {
  const Span span(__func__, ISOMEM_PURPOSE_RESOURCES, bytes);
  return or_status(
      __func__, [&] { check(isomem_runtime_register_buffer, this_pe().runtime, address, bytes); });
}

int nvshmemx_buffer_unregister(void* address) {
  const Span span(__func__, ISOMEM_PURPOSE_RESOURCES);
  return or_status(__func__, [&] {
    required(static_cast<char*>(address), "addr");
    check(isomem_runtime_unregister_buffer, this_pe().runtime, address);
  });
}

void nvshmemx_buffer_unregister_all() {
  if (is_forked_child()) return;
  const Span span(__func__, ISOMEM_PURPOSE_RESOURCES);
  or_end_job(__func__, [] {
    if (const Pe* pe = find_pe(IfDeferred::kReturnNull)) {
      check(isomem_runtime_unregister_buffer, pe->runtime, nullptr);
    }
  });
}
