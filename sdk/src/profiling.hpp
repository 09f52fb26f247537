// The process's profile and NVTX ranges, and how its calls are described to them.
#pragma once

#include <isomem/component/profile.h>

#include <atomic>
#include <isomem/core/collective/arguments.hpp>
#include <isomem/core/rma/rma.hpp>

namespace isomem::sdk {

// Null unless a setting has asked for either.
extern std::atomic<isomem_profile*> active_profile;

inline bool is_profiling() { return active_profile.load(std::memory_order_relaxed) != nullptr; }

// These two are collective. The second gives where kernels are to count, or null.
void start_profiling(isomem_runtime* runtime);
isomem_traffic* attach_profiling();
void before_team_is_released();
// As isomem_profile_stop and isomem_profile_write. They only warn if they fail.
void stop_profiling(int ending, const isomem_group* world = nullptr);
void write_profile();
void destroy_profile();
// For a failure that is caught within its call's Span. One that unwinds the Span needs no note.
void note_failure();

enum CallScope : bool { kLocalCall, kCollectiveCall };

// Records a call for as long as it exists.
class Span {
 public:
  // `is_collective` says that it waits for every PE to make it.
  Span(const char* name, uint32_t purpose, uint64_t bytes = 0, bool is_collective = kLocalCall);
  explicit Span(const isomem_call& call);
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;
  ~Span();

 private:
  isomem_profile* profile_ = active_profile;
  isomem_span span_;
  unsigned earlier_failures_;
};

// Each leaves the name and the stream to its caller.
[[gnu::cold]] isomem_call plain_call(uint32_t purpose);
[[gnu::cold]] isomem_call message_call(uint32_t purpose, int traffic, int pe, uint64_t bytes);
[[gnu::cold]] isomem_call transfer_call(const core::Transfer& transfer, bool signals);
// With null, a barrier or sync.
[[gnu::cold]] isomem_call collective_call(int team, const core::Collective* c = nullptr);
[[gnu::cold]] isomem_call timed_barrier_call(int team);

}  // namespace isomem::sdk
