#include "library.hpp"

#include <dlfcn.h>

#include <array>
#include <csignal>

#include "isomem/plugin/boundary.hpp"

namespace isomem::libfabric {
namespace {

void* open_keeping_signals(const char* name) {
  constexpr std::array kSignals{SIGABRT, SIGBUS, SIGILL, SIGINT, SIGSEGV, SIGTERM};
  std::array<struct sigaction, kSignals.size()> before{};
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], nullptr, &before[i]);
  void* handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &before[i], nullptr);
  return handle;
}

Library load() {
  void* handle = open_keeping_signals("libfabric.so.1");
  const auto find = [handle]<class Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(handle != nullptr ? dlsym(handle, name) : nullptr);
    if (function == nullptr) throw plugin::Failure(ISOMEM_ERROR_NOT_SUPPORTED, dlerror());
  };
  Library loaded{};
  find(loaded.getinfo, "fi_getinfo");
  find(loaded.dupinfo, "fi_dupinfo");
  find(loaded.freeinfo, "fi_freeinfo");
  find(loaded.fabric, "fi_fabric");
  find(loaded.strerror, "fi_strerror");
  return loaded;
}

}  // namespace

const Library& library() {
  static const Library loaded = load();
  return loaded;
}

}  // namespace isomem::libfabric
