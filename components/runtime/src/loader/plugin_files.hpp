// Finds and loads plugin files, and refuses those that this library cannot use.
#pragma once

#include <isomem/abi/bootstrap.h>
#include <isomem/abi/nic.h>
#include <isomem/abi/transport.h>

#include <map>
#include <string>
#include <vector>

namespace isomem::runtime {

template <class Table>
struct LoadedPlugin {
  const Table* table = nullptr;  // Null if it is refused. An accepted plugin is never unloaded.
  isomem_status status = ISOMEM_OK;
  std::string refusal;
};

// The folders in `plugin_path` (NVSHMEM_PLUGIN_PATH, or null), then isomem/ beside this library.
std::vector<std::string> plugin_folders(const char* plugin_path);

// The path of every isomem_KIND_NAME.so, by its NAME in lower case. One in an earlier folder hides
// another of the same name.
std::map<std::string, std::string> find_plugins(const std::string& kind,
                                                const std::vector<std::string>& folders);

// `Table` is the table of a bootstrap, transport or nic plugin. An accepted table may end before
// its optional entries, so test those with ISOMEM_HAS_FIELD.
template <class Table>
LoadedPlugin<Table> load_plugin(const std::string& path);

template <class Table>
inline constexpr const char* kPluginKind = "bootstrap";
template <>
inline constexpr const char* kPluginKind<isomem_transport_plugin> = "transport";
template <>
inline constexpr const char* kPluginKind<isomem_nic_plugin> = "nic";

}  // namespace isomem::runtime
