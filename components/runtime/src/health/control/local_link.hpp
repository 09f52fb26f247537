// Control messages between the PEs of one host, as signed Unix datagrams.
#pragma once

#include <isomem/abi/services.h>

#include <isomem/support/descriptor.hpp>
#include <isomem/support/signature.hpp>
#include <list>

#include "clock.hpp"
#include "health/control/control_message.hpp"

namespace isomem::runtime {

class LocalLink {
 public:
  explicit LocalLink(const isomem_job& job);
  ~LocalLink();

  void send(const ControlMessage& message);
  // Never blocks.
  void exchange(ControlEvents& events);

  int descriptor() const { return socket_.get(); }
  bool has_unsent() const { return !outbox_.empty(); }
  support::AbstractName name_of(int32_t pe) const;

 private:
  struct Datagram {
    ControlMessage message;
    support::Signature signature;
  };
  struct Unsent {
    Datagram datagram;
    Clock::time_point expires;
  };

  void flush(ControlEvents& events);

  const isomem_job& job_;
  support::Descriptor socket_;
  std::list<Unsent> outbox_;
};

}  // namespace isomem::runtime
