// The text of each report, and the choice of its remedy.
#include "sanitizer/reporter.hpp"

#include <algorithm>
#include <isomem/core/call/call.hpp>
#include <isomem/support/services.hpp>
#include <string_view>

namespace isomem::sanitizer {
namespace {

// A quiet on the host does not cover kernels and streams.
const char* quiet_for(const Caller& caller) {
  return caller.is_kernel ? "nvshmem_quiet in a kernel, or nvshmemx_quiet_on_stream,"
                          : "nvshmem_quiet";
}

std::string remedy_for(const Access& first, const Access& second) {
  if (first.origin == second.origin) {
    if (!first.writes() || !second.writes() || first.target != second.target) {
      return fmt::format("call {} before the second call", quiet_for(first.caller));
    }
    if (second.use != Use::kWrite)
      return "call nvshmem_fence or nvshmem_quiet between the two calls";
    return fmt::format(
        "tell PE {0} of the first data with a put_signal, or with nvshmem_fence and then a signal, "
        "and wait for its acknowledgement before you reuse the buffer. If PE {0} does not read "
        "that data, nvshmem_fence between the two calls is enough",
        first.owner);
  }
  const bool is_complete = first.completed_at != 0;
  // A put may have been completed only after the signal that announced it.
  const std::string remedy = !is_complete || (first.writes() && first.owner != first.origin)
                                 ? fmt::format(
                                       "put a barrier between the two calls; a sync is not enough. "
                                       "Or let PE {} call {} and then "
                                       "send a signal for which PE {} waits",
                                       first.origin, quiet_for(first.caller), second.origin)
                                 : fmt::format(
                                       "put a barrier between the two calls, or let PE {} then "
                                       "send a signal for which PE {} waits",
                                       first.origin, second.origin);
  return remedy + (is_complete
                       ? ". If the PEs are ordered by MPI or by stores through nvshmem_ptr, set "
                         "NVSHMEM_SANITIZE_OTHER_SYNC=1"
                       : "");
}

}  // namespace

std::string Reporter::name_call(const Caller& caller, int32_t pe) const {
  std::string text = fmt::format("{} on PE {}", caller.call, pe);
  char site[512] = "";
  if (caller.site != 0) config_.name_site(caller.site, site, sizeof site);
  if (*site != '\0') return fmt::format("{}, {}", text, site);
  if (!caller.is_kernel || std::string_view(caller.call).ends_with("_on_stream")) return text;
  const auto triple = [](const uint32_t(&index)[3]) {
    return index[1] == 0 && index[2] == 0
               ? std::to_string(index[0])
               : fmt::format("({}, {}, {})", index[0], index[1], index[2]);
  };
  return fmt::format("{}, in block {}, thread {}", text, triple(caller.block),
                     triple(caller.thread));
}

std::string Reporter::name_access(const Access& access) const {
  return fmt::format("{}, which {} them", name_call(access.caller, access.origin),
                     access.writes() ? "writes" : "reads");
}

std::string Reporter::name_of(uint64_t address, int32_t pe) const {
  return fmt::format("{}, on PE {}", core::name_of(state_, address), pe);
}

std::string Reporter::describe(const Operation& operation) const {
  return fmt::format("{}, which {} {} bytes {} {}", name_call(operation.caller, state_.my_pe),
                     operation.is_get() ? "gets" : "puts", operation.bytes(),
                     operation.is_get() ? "from" : "to",
                     name_of(operation.request.symmetric, operation.request.pe));
}

std::string Reporter::describe_finder(const Caller* finder) const {
  if (finder == nullptr) return "the program's own code, before the operation took effect";
  return fmt::format("the program's own code, before {}", name_call(*finder, state_.my_pe));
}

void Reporter::race(const Access& first, const Access& second) const {
  const uint64_t begin = std::max(first.begin, second.begin);
  end_job("data race: two calls access the same bytes, and nothing orders them",
          fmt::format("{} bytes at {}", std::min(first.end, second.end) - begin,
                      name_of(proxy::address_of(state_.heap_base) + begin, first.owner)),
          name_access(first), name_access(second), remedy_for(first, second));
}

void Reporter::dest_in_use(const Operation& get, const Operation& later) const {
  end_job("data race: a call uses the dest of a non-blocking get that is not complete",
          name_of(std::max(get.request.operand, later.request.operand), state_.my_pe),
          describe(get), describe(later),
          fmt::format("call {} before the second call", quiet_for(get.caller)));
}

void Reporter::changed(const Operation& operation, uint64_t offset, const Caller* finder) const {
  const bool is_get = operation.is_get();
  end_job(
      is_get ? "dest changed: the dest of a non-blocking get was written or freed before the "
               "get was complete"
             : "source changed: the source of a non-blocking put was written or freed before "
               "the put was flushed",
      name_of(operation.request.operand + offset, state_.my_pe), describe(operation),
      describe_finder(finder),
      fmt::format("call {} before you reuse the {}, or use a blocking {}",
                  quiet_for(operation.caller), is_get ? "dest" : "source", is_get ? "get" : "put"));
}

void Reporter::freed(const Operation& operation, uint64_t address, const Caller* finder) const {
  const bool is_symmetric = address - proxy::address_of(state_.heap_base) < state_.heap_span;
  end_job("freed too early: memory was freed before an operation on it was complete",
          name_of(address, state_.my_pe), describe(operation),
          is_symmetric ? name_call(*finder, state_.my_pe) : describe_finder(finder),
          fmt::format("call {} before you free the memory", quiet_for(operation.caller)));
}

// One report is enough, since the PEs of a job usually make the same mistake at the same place.
void Reporter::end_job(const std::string& what, const std::string& memory, const std::string& first,
                       const std::string& second, const std::string& remedy) const {
  failure(!history_.claim_report()
              ? ""
              : fmt::format("{}\n  memory: {}\n  first:  {}\n  second: {}\n  To fix it, {}.\n  To "
                            "repeat this run, set NVSHMEM_SANITIZE_SEED={}.",
                            what, memory, first, second, remedy, config_.seed));
}

void Reporter::failure(const std::string& cause) const {
  config_.end_job(config_.context, cause.c_str());
  throw support::Error(ISOMEM_ERROR_INVALID_VALUE, cause);
}

void Reporter::poisoned(const Operation& put, const Caller& overtaker) {
  if (!logged_pairs_.insert(fmt::format("{} {}", put.caller.call, overtaker.call)).second) return;
  // Naming an address reads the program's debug information, which is too slow to do for nothing.
  const std::string level = support::text_setting(*config_.services, "NVSHMEM_DEBUG");
  if (level != "info" && level != "trace") return;
  support::log(*config_.services, ISOMEM_LOG_INFO, proxy::kLogSubsystem,
               fmt::format("sanitizer: poison for {}, since {} has overtaken it", describe(put),
                           overtaker.call));
}

void Reporter::assume_other_sync(const std::string& because) const {
  if (!history_.assume_other_sync() || because.empty()) return;
  support::log(*config_.services, ISOMEM_LOG_WARN, proxy::kLogSubsystem,
               fmt::format("the sanitizer now reports only races with operations that are still "
                           "incomplete, because {}",
                           because));
}

}  // namespace isomem::sanitizer
