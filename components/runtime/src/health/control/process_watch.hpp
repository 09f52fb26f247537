// Watches a local PE's process through a pidfd, which a forked child cannot keep alive.
#pragma once

#include <isomem/support/descriptor.hpp>
#include <optional>

#include "health/control/control_message.hpp"

namespace isomem::runtime {

class ProcessWatch {
 public:
  ProcessWatch(int32_t pe, int32_t pid);

  // Becomes readable when the process ends. It is -1 if the kernel has no pidfds.
  int descriptor() const { return process_.get(); }
  int32_t pe() const { return pe_; }

  bool has_ended() const;
  // For a process that has ended.
  PeerLoss loss() const;

 private:
  int32_t pe_;
  int32_t pid_;
  support::Descriptor process_;
};

}  // namespace isomem::runtime
