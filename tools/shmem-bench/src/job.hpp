// The library from one init to its finalize, with one heap and one transport.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>

#include "gpu.hpp"

namespace isomem::bench {

// As init will read it, from the environment and the configuration files. It is empty if unset, and
// if any setting is wrong, which is left for init to refuse.
std::string library_setting(const char* name);

// Thrown on every PE at once, so the job can still end in order.
struct SharedFailure : std::runtime_error {
  using runtime_error::runtime_error;
};

// The library has printed why.
struct InitFailure : SharedFailure {
  InitFailure() : SharedFailure("init failed") {}
};

// Any other failure is one PE's own, and its peers would wait for it in a finalize; so this ends
// the job instead.
void or_end_job(const std::function<void()>& body);

// An init and its finalize.
struct Membership {
  Membership();
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;
  ~Membership();
};

class Job {
 public:
  // `heap` is "device" or "sysmem". `transport` is "mapped", a plugin's name, or empty for the
  // routes that the environment gives. A `peer` of zero means the last PE.
  Job(Gpu* gpu, const std::string& heap, const std::string& transport, int peer);

  // Collective.
  char* allocate(size_t bytes);
  double greatest(double own) const;
  void barrier() const;
  // Gives every PE the `bytes` at PE `root`, which are at most kMaxShared.
  void share(void* data, size_t bytes, int root) const;
  static constexpr size_t kMaxShared = 256;

  // This PE's own heap, by means that owe nothing to the library.
  void copy(void* to, const void* from, size_t bytes) const;
  void zero(void* address, size_t bytes) const;

  int partner() const { return me == kOrigin ? peer : me == peer ? kOrigin : -1; }

  Gpu* const gpu;
  const bool has_device_heap;
  int me = 0;
  int pes = 0;
  int peer = 0;
  bool peer_is_mapped = false;
  int far_peer = 0;       // The peer, unless that is mapped and PE 0 has another that is not.
  int most_unmapped = 0;  // The most PEs that any one reaches by the transport.
  std::string gpu_name;
  std::string route;

 private:
  const Membership membership_;
  char* exchange_ = nullptr;
};

}  // namespace isomem::bench
