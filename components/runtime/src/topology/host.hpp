// What this process can learn of the machine that it runs on.
#pragma once

#include <isomem/abi/services.h>

#include <string_view>

#include "topology/topology.hpp"

namespace isomem::runtime {

// A hash that is the same in every process and build, and never zero.
uint64_t fingerprint(std::string_view text);

struct HostIdentity {
  uint64_t node;           // Equal for processes that can pass descriptors to each other.
  uint64_t machine;        // Equal under one running kernel.
  uint32_t pid_namespace;  // On one machine: equal where process ids mean the same.
};

HostIdentity identify_host(const isomem_services& services);

CoreSet allowed_cores();

// Whether the process has just one thread besides the library's own. False if that is unknown.
bool program_has_one_thread();

}  // namespace isomem::runtime
