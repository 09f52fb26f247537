// What the same two processes achieve with no Isomem between them. Both PEs make each call, and
// PE 0's result counts: the seconds that one operation takes.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

namespace isomem::speed {

// Times `count` operations, which `body` does, from a barrier.
double seconds_each(int count, const std::function<void()>& body);

// A TCP connection on loopback.
class RawSocket {
 public:
  RawSocket();
  RawSocket(const RawSocket&) = delete;
  RawSocket& operator=(const RawSocket&) = delete;
  ~RawSocket();

  // It spins as a PE does, which is faster than blocking.
  double round_trip(int count) const;
  // One send call for each `bytes` of `buffer`.
  double stream(char* buffer, size_t bytes, int count) const;

 private:
  void send_all(const char* data, size_t bytes) const;
  void receive_all(char* data, size_t bytes, int flags) const;

  int socket_ = -1;
};

// The latency column of one of ucx_perftest's tests.
double ucx_perftest(const std::string& test, size_t bytes, int count);

}  // namespace isomem::speed
