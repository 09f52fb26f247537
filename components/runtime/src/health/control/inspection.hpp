// The Unix socket from which `shmem-info --job` reads what a running job is doing.
#pragma once

#include <isomem/support/descriptor.hpp>
#include <optional>

namespace isomem::runtime {

// The PE never reads from a client, so a client cannot block it.
class InspectionSocket {
 public:
  // Stays closed if another PE of this process has it.
  InspectionSocket();

  int descriptor() const { return listener_.get(); }
  // Returns the next client, if it runs as the same user or as root.
  std::optional<support::Descriptor> accept();
  static void reply(const support::Descriptor& client, const std::string& text);

 private:
  support::Descriptor listener_;
};

// The client's side. Returns nothing if process `pid` is not a PE.
std::optional<std::string> inspect_process(int32_t pid);

}  // namespace isomem::runtime
