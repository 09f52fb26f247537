// The calls that allocate symmetric memory or register the program's own buffers.
#include <execinfo.h>
#include <nvshmem_host.h>

#include <algorithm>
#include <array>

#include "api/error_boundary.hpp"
#include "host/mixed_forms.hpp"
#include "process.hpp"
#include "profiling.hpp"

namespace isomem::sdk {
namespace {

// For a collective change of the heap: completes init, and waits for this PE's earlier work.
isomem_runtime* runtime_after_earlier_work(const char* call) {
  const Pe& pe = completed_pe();
  pe.waiting_call(call);
  if (pe.gpu) pe.gpu->finish_transfers();
  pe.await_earlier_work(MarkerPolicy::kAlways);
  require_members_on_host(pe, call, ISOMEM_TEAM_WORLD, ISOMEM_KIND_SETUP);
  return pe.runtime;
}

// An API call that allocates or frees.
struct HeapCall {
  const char* name;
  isomem_call_site site;
};

// Only return addresses are kept. They are looked up if a report needs them.
HeapCall heap_call(const char* name, void* return_address) {
  HeapCall call{name, {}};
  if (const char* const text = call_site_of_caller()) return {name, {text}};
  constexpr int kOwnFrames = 3;  // This one, the API function's, and a sanitizer's interceptor.
  std::array<void*, kOwnFrames + ISOMEM_CALL_SITE_FRAMES> stack{};
  backtrace(stack.data(), stack.size());
  call.site.return_addresses[0] = reinterpret_cast<uintptr_t>(return_address);
  const auto* frame = std::ranges::find(stack, return_address);
  for (uintptr_t& address : call.site.return_addresses) {
    if (frame != stack.end()) address = reinterpret_cast<uintptr_t>(*frame++);
  }
  return call;
}

#define ISOMEM_HEAP_CALL() heap_call(__func__, __builtin_return_address(0))

enum Contents : bool { kUninitialized, kZeroed };

void* reallocate(const HeapCall& call, void* block, size_t bytes, size_t alignment,
                 Contents contents) {
  const bool is_collective = block != nullptr || bytes != 0;
  const Span span(call.name, ISOMEM_PURPOSE_RESOURCES, bytes, is_collective);
  if (!is_collective) {
    count_empty_allocation();
    return nullptr;
  }
  void* result = nullptr;
  support::check(isomem_runtime_reallocate, runtime_after_earlier_work(call.name), block, bytes,
                 alignment, static_cast<int>(contents), &call.site, &result);
  return result;
}

void* block_or_null(const HeapCall& call, void* block, size_t bytes, size_t alignment = 0,
                    Contents contents = kUninitialized) {
  void* result = nullptr;
  or_status(call.name, [&] { result = reallocate(call, block, bytes, alignment, contents); });
  return result;
}

void* register_symmetric(const HeapCall& call, void* buffer, size_t bytes, void* wanted,
                         int flags) {
  const Span span(call.name, ISOMEM_PURPOSE_RESOURCES, bytes);
  void* mapped = nullptr;
  or_status(call.name, [&] {
    support::check(isomem_runtime_register_symmetric, runtime_after_earlier_work(call.name), buffer,
                   bytes, wanted, flags, &call.site, &mapped);
  });
  return mapped;
}

}  // namespace
}  // namespace isomem::sdk

using namespace isomem::sdk;
using isomem::support::check;

void* nvshmem_malloc(size_t bytes) { return block_or_null(ISOMEM_HEAP_CALL(), nullptr, bytes); }

void* nvshmem_calloc(size_t count, size_t bytes) {
  size_t total = 0;
  if (__builtin_mul_overflow(count, bytes, &total)) total = SIZE_MAX;
  return block_or_null(ISOMEM_HEAP_CALL(), nullptr, total, 0, kZeroed);
}

void* nvshmem_align(size_t alignment, size_t bytes) {
  return block_or_null(ISOMEM_HEAP_CALL(), nullptr, bytes, alignment);
}

void* nvshmem_realloc(void* block, size_t bytes) {
  return block_or_null(ISOMEM_HEAP_CALL(), block, bytes);
}

void nvshmem_free(void* block) {
  if (is_forked_child()) return;
  const HeapCall call = ISOMEM_HEAP_CALL();
  or_end_job(call.name, [&] { reallocate(call, block, 0, 0, kUninitialized); });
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

void* nvshmemx_buffer_register_symmetric(void* buffer, size_t bytes, int flags) {
  return register_symmetric(ISOMEM_HEAP_CALL(), buffer, bytes, nullptr, flags);
}

void* nvshmemx_buffer_register_symmetric_at_preferred_address(void* buffer, size_t bytes,
                                                              void* wanted, int flags) {
  return register_symmetric(ISOMEM_HEAP_CALL(), buffer, bytes, wanted, flags);
}

int nvshmemx_buffer_unregister_symmetric(void* mapped, size_t bytes) {
  const Span span(__func__, ISOMEM_PURPOSE_RESOURCES, bytes);
  const HeapCall call = ISOMEM_HEAP_CALL();
  return or_status(call.name, [&] {
    check(isomem_runtime_unregister_symmetric, runtime_after_earlier_work(call.name), mapped, bytes,
          &call.site);
  });
}
