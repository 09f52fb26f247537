// Another PE's process on this host. Unlike its sockets, it cannot live on in a forked child.
#pragma once

#include <isomem/support/descriptor.hpp>
#include <optional>

#include "health/control/control_message.hpp"

namespace isomem::runtime {

class ProcessWatch {
 public:
  ProcessWatch(int32_t pe, int32_t pid);

  // Readable once the process has ended; -1 where the kernel cannot tell.
  int descriptor() const { return process_.get(); }
  int32_t pe() const { return pe_; }

  // For a process that has ended.
  Loss loss() const;

 private:
  std::optional<int> wait_status() const;

  int32_t pe_;
  int32_t pid_;
  support::Descriptor process_;
};

}  // namespace isomem::runtime
