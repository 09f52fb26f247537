// Loading a network library, which may take over signals and hook the allocator as it loads. So a
// transport loads one only when it is named, or when there is a NIC for it.
#pragma once

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <string>

#include <isomem/support/error.hpp>
#include <isomem/support/services.hpp>

namespace isomem::plugin {

// The library is never unloaded.
inline void* open_keeping_signals(const char* name) {
  std::array<struct sigaction, NSIG> before{};
  for (int number = 1; number < NSIG; ++number) sigaction(number, nullptr, &before[number]);
  void* handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED, dlerror());
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction after {};
    // Setting even the same action again may discard a pending signal.
    if (sigaction(number, nullptr, &after) == 0 && after.sa_handler != before[number].sa_handler) {
      sigaction(number, &before[number], nullptr);
    }
  }
  return handle;
}

template <class Function>
Function* find_function(void* library, const char* name) {
  void* found = dlsym(library, name);
  if (found == nullptr) throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED, dlerror());
  return reinterpret_cast<Function*>(found);
}

// A container may see its host's devices in /sys and yet have none in /dev, so both are checked.
inline bool has_active_rdma_port() {
  using Listing = std::filesystem::directory_iterator;
  if (access("/dev/infiniband", X_OK) != 0) return false;
  std::error_code absent;
  for (const auto& device : Listing("/sys/class/infiniband", absent)) {
    for (const auto& port : Listing(device.path() / "ports", absent)) {
      std::string state;
      std::getline(std::ifstream(port.path() / "state"), state);
      if (state.ends_with("ACTIVE")) return true;
    }
  }
  return false;
}

}  // namespace isomem::plugin
