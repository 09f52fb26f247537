// Loads and opens the tcp plugin of the same build, which moves the data for the chaos transport.
#pragma once

#include <dlfcn.h>
#include <isomem/abi/transport.h>

#include <array>
#include <string>

#include <isomem/support/error.hpp>
#include <isomem/support/services.hpp>

namespace isomem::chaos {

struct Carrier {
  explicit Carrier(const isomem_transport_args& args) {
    support::check(table.open, &args, &self, &capabilities, address.data());
  }
  Carrier(const Carrier&) = delete;
  ~Carrier() { table.close(self); }

  static const isomem_transport_plugin& load() {
    Dl_info own{};
    dladdr(reinterpret_cast<void*>(&load), &own);
    std::string path = own.dli_fname;
    path.erase(path.rfind('/') + 1).append("../../lib/isomem/isomem_transport_tcp.so");
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED, dlerror());
    using Entry = decltype(&isomem_transport_entry);
    return *reinterpret_cast<Entry>(dlsym(library, "isomem_transport_entry"))();
  }

  const isomem_transport_plugin& table = load();
  isomem_transport* self = nullptr;
  isomem_transport_capabilities capabilities{.size = sizeof capabilities};
  std::array<uint8_t, ISOMEM_TRANSPORT_ADDRESS_BYTES> address{};
};

}  // namespace isomem::chaos
