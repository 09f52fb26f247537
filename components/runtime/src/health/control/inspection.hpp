// The socket at which a PE tells its own user what the job is doing.
#pragma once

#include <isomem/support/descriptor.hpp>
#include <optional>

namespace isomem::runtime {

// It reads nothing from callers, so none can hold it up.
class InspectionDesk {
 public:
  // Stays closed if another PE of this process has it.
  InspectionDesk();

  int descriptor() const { return listener_.get(); }
  // The next caller who may be told.
  std::optional<support::Descriptor> accept();
  static void tell(const support::Descriptor& caller, const std::string& text);

 private:
  support::Descriptor listener_;
};

// What the PE in process `pid` tells; nothing if there is none.
std::optional<std::string> inspect_process(int32_t pid);

}  // namespace isomem::runtime
