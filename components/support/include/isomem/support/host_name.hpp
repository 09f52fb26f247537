// The names of the host that this process runs on.
#pragma once

#include <unistd.h>

#include <fstream>
#include <string>

namespace isomem::support {

inline std::string host_name() {
  char name[256] = {};
  gethostname(name, sizeof name - 1);
  return name;
}

// Equal for all processes of one running kernel, even if their containers have other host names.
// Tests pass a `root` under which they have made their own /proc.
inline std::string machine_name(const std::string& root = "") {
  std::string boot_id;
  std::ifstream(root + "/proc/sys/kernel/random/boot_id") >> boot_id;
  return boot_id.empty() ? host_name() : boot_id;
}

}  // namespace isomem::support
