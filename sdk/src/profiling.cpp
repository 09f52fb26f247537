// Starts and stops the profile, and records calls' spans.
#include "profiling.hpp"

#include <cstdio>
#include <exception>

namespace isomem::sdk {

std::atomic<isomem_profile*> active_profile{nullptr};

namespace {

thread_local unsigned noted_failures = 0;

unsigned failures_of_thread() { return noted_failures + std::uncaught_exceptions(); }

template <class Step, class... Arguments>
void or_warn(Step step, Arguments... arguments) {
  isomem_profile* profile = active_profile;
  isomem_error error;
  if (profile == nullptr || step(profile, arguments..., &error) == ISOMEM_OK) return;
  std::fprintf(stderr, "isomem: warning: NVSHMEM_PROFILE: %s\n", error.message);
}

}  // namespace

void start_profiling(isomem_runtime* runtime) {
  isomem_profile* profile = nullptr;
  support::check(isomem_profile_create, isomem_runtime_get_view(runtime), &profile);
  active_profile = profile;
}

isomem_traffic* attach_profiling(void* mark_kernel) {
  isomem_traffic* traffic = nullptr;
  if (isomem_profile* profile = active_profile) {
    support::check(isomem_profile_attach, profile, mark_kernel, &traffic);
  }
  return traffic;
}

void before_team_is_released() {
  if (isomem_profile* profile = active_profile) isomem_profile_read_kernels(profile);
}

void stop_profiling(int ending, const isomem_group* world) {
  or_warn(isomem_profile_stop, ending, world);
}

void write_profile() { or_warn(isomem_profile_write); }

void destroy_profile() { isomem_profile_destroy(active_profile.exchange(nullptr)); }

void note_failure() { ++noted_failures; }

Span::Span(const char* name, uint32_t purpose, uint64_t bytes, bool is_collective)
    : Span({.size = sizeof(isomem_call),
            .purpose = purpose,
            .flags = is_collective ? uint32_t{ISOMEM_CALL_COLLECTIVE} : 0,
            .bytes = bytes,
            .team = ISOMEM_TEAM_WORLD,
            .name = name}) {}

Span::Span(const isomem_call& call) {
  if (profile_ == nullptr) return;
  earlier_failures_ = failures_of_thread();
  isomem_profile_begin(profile_, &call, &span_);
}

Span::~Span() {
  if (profile_ == nullptr) return;
  isomem_profile_end(profile_, &span_, static_cast<int>(failures_of_thread() != earlier_failures_));
}

isomem_call plain_call(uint32_t purpose) { return {sizeof(isomem_call), purpose}; }

isomem_call message_call(uint32_t purpose, int traffic, int pe, uint64_t bytes,
                         const void* written_word) {
  isomem_call call{sizeof call, purpose, ISOMEM_CALL_SENDS, bytes, traffic, pe};
  call.flag = written_word;
  call.flag_bytes = 1;
  return call;
}

isomem_call wait_call(uint32_t purpose, const void* variables, uint64_t bytes) {
  return {.size = sizeof(isomem_call), .purpose = purpose, .flag = variables, .flag_bytes = bytes};
}

isomem_call transfer_call(const core::Transfer& transfer, const core::Signal* signal) {
  const bool puts_word = transfer.remote().argument == ISOMEM_ARGUMENT_DEST &&
                         transfer.bytes != 0 && transfer.bytes <= sizeof(uint64_t);
  const void* const own_word = puts_word ? transfer.dest : nullptr;
  isomem_call call =
      message_call(transfer.blocking ? ISOMEM_PURPOSE_TRANSFER : ISOMEM_PURPOSE_TRANSFER_NBI,
                   transfer.remote().argument, transfer.pe, transfer.bytes,
                   signal != nullptr ? signal->address : own_word);
  call.dest = transfer.dest;
  call.source = transfer.source;
  return call;
}

isomem_call collective_call(int team, const core::Collective* c, uint32_t flags) {
  isomem_call call{sizeof call, ISOMEM_PURPOSE_COLLECTIVE, ISOMEM_CALL_COLLECTIVE | flags};
  call.team = team;
  if (c == nullptr) return call;
  call.bytes = c->bytes;
  call.shape = ISOMEM_SHAPE(static_cast<uint32_t>(c->kind) + 1, c->root);
  return call;
}

}  // namespace isomem::sdk
