// A plain TCP connection between PE 0 and a remote PE, on which the network's floors are measured.
#pragma once

#include <isomem/support/descriptor.hpp>
#include <string>

#include "job.hpp"

namespace isomem::bench {

class RawSocket {
 public:
  // Collective. It uses the interface that the tcp transport would, or loopback within a host.
  explicit RawSocket(const Job& job);

  // Why the two PEs could not connect, or empty. It is the same on all PEs.
  const std::string& problem() const { return problem_; }

  // Both do nothing on the PEs that are not connected.
  void ping_pong(uint64_t round_trips) const;
  void stream(size_t bytes, uint64_t messages);

 private:
  // Collective. Runs `step` on one PE, unless an earlier step failed, and broadcasts its error.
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
