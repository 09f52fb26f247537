// A plain TCP connection between PE 0 and its far peer: the floor of a transport.
#pragma once

#include <isomem/support/descriptor.hpp>
#include <string>

#include "job.hpp"

namespace isomem::bench {

class RawSocket {
 public:
  // Collective. It uses the interface that the tcp transport would, or loopback within a host.
  explicit RawSocket(const Job& job);

  // The same on all PEs. Empty if the two are connected.
  const std::string& problem() const { return problem_; }

  // Both do nothing on other PEs than those two.
  void ping_pong(uint64_t round_trips) const;
  void stream(size_t bytes, uint64_t messages);

 private:
  // Collective: runs `step` on one PE, unless there is a problem, and tells all if it has one.
  template <class Step>
  void on_pe(int pe, Step step);
  void send_all(const char* data, size_t bytes) const;
  void receive_all(char* data, size_t bytes) const;

  const Job& job_;
  support::Descriptor socket_;
  std::string problem_;
  std::string buffer_;
};

}  // namespace isomem::bench
