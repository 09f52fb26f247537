// One job, from init to finalize, with one kind of heap and one transport.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>

#include "cuda/gpu_runner.hpp"

namespace isomem::bench {

// Returns a setting as init will read it from the environment and the configuration files. It is
// empty if the setting is unset, and also if any setting is invalid, which init will then report.
std::string library_setting(const char* name);

// An error that all PEs throw together, so that they can still finalize.
struct SharedFailure : std::runtime_error {
  using runtime_error::runtime_error;
};

// The library has already printed the cause.
struct InitFailure : SharedFailure {
  InitFailure() : SharedFailure("init failed") {}
};

// Runs `body`, and ends the whole job if it throws anything but a SharedFailure. Such an error is
// on this PE alone, and the others would otherwise wait for it for ever.
void or_end_job(const std::function<void()>& body);

// Calls init, and finalize when it is destroyed.
struct InitGuard {
  InitGuard();
  InitGuard(const InitGuard&) = delete;
  InitGuard& operator=(const InitGuard&) = delete;
  ~InitGuard();
};

class Job {
 public:
  // `heap` is "device" or "sysmem". `transport` is "mapped", a plugin's name, or empty for the
  // routes that the environment gives. A `peer` of zero means the last PE.
  Job(GpuRunner* gpu, const std::string& heap, const std::string& transport, int peer);

  // Collective.
  char* allocate(size_t bytes);
  double allreduce_max(double own) const;
  void barrier() const;
  // `bytes` is at most kMaxBroadcastBytes.
  void broadcast(void* data, size_t bytes, int root) const;
  // Each PE passes its own problem, or an empty text. All get that of the lowest PE that has one.
  std::string first_problem(const std::string& own) const;

  // These access this PE's own heap without the library, so that they can check its results.
  void copy(void* to, const void* from, size_t bytes) const;
  void zero(void* address, size_t bytes) const;

  int partner() const { return me == kOrigin ? peer : me == peer ? kOrigin : -1; }

  GpuRunner* const gpu;
  const bool has_device_heap;
  int me = 0;
  int pes = 0;
  int peer = 0;
  bool peer_is_mapped = false;
  int remote_peer = 0;  // `peer`, unless that is mapped: then the last PE that PE 0 does not map.
  int max_remote_pes = 0;  // The most PEs that any one PE reaches over the transport.
  std::string gpu_name;
  std::string route;

 private:
  static constexpr size_t kMaxBroadcastBytes = 256;

  const InitGuard init_;
  char* exchange_ = nullptr;
};

}  // namespace isomem::bench
