// Looks up libfabric's exported functions.
#include "library.hpp"

#include <isomem/plugin/transport/network_library.hpp>

namespace isomem::libfabric {
namespace {

Library find_functions() {
  const auto find = []<class Function>(Function*& function, const char* name) {
    function = plugin::find_function<Function>(kLibrary, name);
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
  static const Library loaded = find_functions();
  return loaded;
}

}  // namespace isomem::libfabric
