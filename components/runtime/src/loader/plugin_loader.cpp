#include "loader/plugin_loader.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <isomem/support/escape.hpp>
#include <isomem/support/fail.hpp>
#include <isomem/support/services.hpp>

#include "loader/plugin_files.hpp"
#include "settings/text.hpp"

namespace isomem::runtime {
namespace {

// A launcher sets `marker` in the processes that it starts, and may put their number in `count`.
struct LauncherVariables {
  const char* marker;
  const char* count;
};

// Each launcher precedes those that it may run under. SLURM_NTASKS is left out, because it is also
// set in a batch script, which is a single process.
constexpr LauncherVariables kLauncherVariables[] = {
    {"SHMEM_RUN_SOCKET", "SHMEM_RUN_PES"},
    {"TORCHELASTIC_RUN_ID", "WORLD_SIZE"},
    {"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_SIZE", "PMI_SIZE"},
    {"MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE"},
    {"JSM_NAMESPACE_SIZE", "JSM_NAMESPACE_SIZE"},
    {"FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
    {"SLURM_STEP_NUM_TASKS", "SLURM_STEP_NUM_TASKS"},
    {"PMIX_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_PORT", "PMI_SIZE"},
    {"PALS_RANKID", "PMI_SIZE"},
};

// Returns the variable that shows that this process may be one of several, or an empty string.
std::string launcher_marker(const isomem_services& services) {
  for (const auto& [marker, count] : kLauncherVariables) {
    if (!support::setting(services, marker)) continue;
    const std::optional<std::string> processes = support::setting(services, count);
    if (!processes) return marker;
    if (processes != "1") return fmt::format("{}={}", count, support::for_terminal(*processes));
  }
  return "";
}

enum class Pass { kFirst, kLastResort };

// These plugins load MPI, OpenSHMEM or PMIx, which takes longer than all the rest of init.
bool is_last_resort(const isomem_services& services, const std::string& name) {
  return name == "mpi" || name == "shmem" ||
         (name == "pmix" && !support::setting(services, "PMIX_RANK"));
}

std::vector<std::string> folders_to_search(const isomem_services& services) {
  return plugin_folders(services.setting(services.context, "NVSHMEM_PLUGIN_PATH"));
}

template <class Table>
std::map<std::string, std::string> plugins_of_kind(const isomem_services& services) {
  return find_plugins(kPluginKind<Table>, folders_to_search(services));
}

template <class Table>
std::string plugin_state(const isomem_services& services, const LoadedPlugin<Table>& plugin) {
  if (plugin.table == nullptr) return fmt::format("cannot load: {}", plugin.refusal);
  if constexpr (std::is_same_v<Table, isomem_bootstrap_plugin>) {
    if (plugin.table->detect(&services) <= 0) return "available, but does not see its launcher";
  }
  return "available";
}

template <class Table>
std::string describe_plugins(const isomem_services& services) {
  std::string lines;
  for (const auto& [name, path] : plugins_of_kind<Table>(services)) {
    const std::string state = plugin_state(services, load_plugin<Table>(path));
    lines += fmt::format("\n  {}: {}", support::for_terminal(name), support::for_terminal(state));
  }
  const std::string folders = fmt::to_string(fmt::join(folders_to_search(services), ", "));
  return fmt::format("{} plugins in {}:{}", kPluginKind<Table>, support::for_terminal(folders),
                     lines.empty() ? " none" : lines);
}

// Maps the name of one of NVIDIA's bootstrap files, which job scripts contain, to our plugin. Sites
// often build the MPI one under their MPI's name.
std::string own_bootstrap_name(const std::string& wanted) {
  constexpr std::string_view kPrefix = "nvshmem_bootstrap_";
  const std::string file = wanted.substr(wanted.rfind('/') + 1);
  if (!file.starts_with(kPrefix)) return wanted;
  const std::string name =
      text::lower(file.substr(kPrefix.size(), file.find('.') - kPrefix.size()));
  if (text::is_listed(name, "mpi mpich openmpi ompi")) return "mpi";
  if (text::is_listed(name, "pmi pmi2")) return "pmi";
  return text::is_listed(name, "pmix shmem uid") ? name : wanted;
}

// Returns the plugin's path. `wanted` is a path, a file name or a name. NVIDIA's file names stand
// for our plugins.
template <class Table>
std::optional<std::string> locate_plugin(const isomem_services& services, std::string wanted) {
  if (wanted.find('/') != std::string::npos) return wanted;
  if (wanted.find(".so") != std::string::npos) {
    for (const std::string& folder : folders_to_search(services)) {
      std::string path = fmt::format("{}/{}", folder, wanted);
      if (access(path.c_str(), F_OK) == 0) return path;
    }
    const std::string upstream = fmt::format("nvshmem_{}_", kPluginKind<Table>);
    if (!wanted.starts_with(upstream)) return std::nullopt;
    wanted = wanted.substr(upstream.size(), wanted.find(".so") - upstream.size());
  }
  const auto paths = plugins_of_kind<Table>(services);
  const auto found = paths.find(text::lower(wanted));
  return found != paths.end() ? std::optional(found->second) : std::nullopt;
}

// `variable` is the setting that asked for it, or null if the program did.
template <class Table>
const Table* load_named_plugin(const isomem_services& services, const std::string& wanted,
                               const char* variable) {
  const std::optional<std::string> file = locate_plugin<Table>(services, wanted);
  const LoadedPlugin plugin = file ? load_plugin<Table>(*file) : LoadedPlugin<Table>{};
  if (plugin.table != nullptr) return plugin.table;

  std::string message = fmt::format("the {} plugin \"{}\"", kPluginKind<Table>, wanted);
  if (variable != nullptr) message += fmt::format(" (from {})", variable);
  message += file ? fmt::format(" cannot load: {}", plugin.refusal)
                  : " was not found; install it, or add its folder to NVSHMEM_PLUGIN_PATH";
  support::fail(file ? plugin.status : ISOMEM_ERROR_INVALID_VALUE, "{}\n{}",
                support::for_terminal(message), describe_plugins<Table>(services));
}

// Returns null if the plugin does not load. Only a wrong version gets a warning, since it is normal
// for a network library to be missing.
template <class Table>
const Table* load_unnamed_plugin(const isomem_services& services, const std::string& path) {
  const LoadedPlugin plugin = load_plugin<Table>(path);
  if (plugin.table == nullptr) {
    support::log(services,
                 plugin.status == ISOMEM_ERROR_VERSION ? ISOMEM_LOG_WARN : ISOMEM_LOG_INFO,
                 kPluginKind<Table>,
                 support::for_terminal(fmt::format("passing over {}: {}", path, plugin.refusal)));
  }
  return plugin.table;
}

const isomem_bootstrap_plugin* best_detected(const isomem_services& services, Pass pass) {
  const isomem_bootstrap_plugin* best = nullptr;
  int best_score = 0;
  for (const auto& [name, path] : plugins_of_kind<isomem_bootstrap_plugin>(services)) {
    if (is_last_resort(services, name) != (pass == Pass::kLastResort)) continue;
    const auto* plugin = load_unnamed_plugin<isomem_bootstrap_plugin>(services, path);
    const int score = plugin != nullptr ? plugin->detect(&services) : 0;
    if (score > best_score) {
      best = plugin;
      best_score = score;
    }
  }
  return best;
}

const isomem_bootstrap_plugin* detect_bootstrap(const isomem_services& services) {
  if (const auto* plugin = best_detected(services, Pass::kFirst)) return plugin;
  const std::string marker = launcher_marker(services);
  if (marker.empty()) return nullptr;
  if (const auto* plugin = best_detected(services, Pass::kLastResort)) return plugin;
  support::fail(
      ISOMEM_ERROR_NOT_SUPPORTED,
      "{} shows that a launcher started this process, but no bootstrap plugin serves that "
      "launcher. Name one in NVSHMEM_BOOTSTRAP, or set it to none to run as a job of one PE.\n{}",
      marker, describe_plugins<isomem_bootstrap_plugin>(services));
}

// PMI is NVIDIA's default, so scripts set it under any launcher. It is only a preference.
const isomem_bootstrap_plugin* prefer_bootstrap(const isomem_services& services, const char* name,
                                                const char* variable) {
  const auto* plugin = load_named_plugin<isomem_bootstrap_plugin>(services, name, variable);
  return plugin->detect(&services) > 0 ? plugin : detect_bootstrap(services);
}

}  // namespace

const isomem_bootstrap_plugin* choose_bootstrap(const isomem_services& services, const char* name) {
  if (name != nullptr) return load_named_plugin<isomem_bootstrap_plugin>(services, name, nullptr);

  const char* variable = "NVSHMEM_BOOTSTRAP";
  std::optional<std::string> wanted = support::setting(services, variable);
  if (!wanted) return detect_bootstrap(services);
  if (wanted == "none") return nullptr;
  if (wanted == "pmi") {
    const bool pmix = support::setting(services, "NVSHMEM_BOOTSTRAP_PMI") == "pmix";
    return pmix ? prefer_bootstrap(services, "pmix", "NVSHMEM_BOOTSTRAP_PMI")
                : prefer_bootstrap(services, "pmi", variable);
  }
  if (wanted == "plugin") {
    variable = "NVSHMEM_BOOTSTRAP_PLUGIN";
    wanted = support::setting(services, variable);
    if (!wanted) {
      support::fail(ISOMEM_ERROR_INVALID_VALUE,
                    "NVSHMEM_BOOTSTRAP=plugin needs a name or path in NVSHMEM_BOOTSTRAP_PLUGIN");
    }
  }
  const std::string own = own_bootstrap_name(*wanted);
  if (own == "pmi" && own != wanted) return prefer_bootstrap(services, "pmi", variable);
  return load_named_plugin<isomem_bootstrap_plugin>(services, own, variable);
}

void check_launcher_count(const isomem_services& services, const isomem_bootstrap_plugin& plugin,
                          int32_t pes) {
  if (std::string_view(plugin.name) == "uid") return;  // The user has given its count.
  if (pes > 1 && plugin.detect(&services) > 0) return;
  for (const auto& [marker, count] : kLauncherVariables) {
    const std::optional<std::string> processes = support::setting(services, count);
    if (!support::setting(services, marker) || !processes) continue;
    if (std::strtol(processes->c_str(), nullptr, 10) <= pes) return;
    support::fail(ISOMEM_ERROR_INVALID_VALUE,
                  "the {} bootstrap found a job of {}, but the launcher has {}={}. Unset "
                  "NVSHMEM_BOOTSTRAP, or use the launcher that it serves",
                  plugin.name, pes, count, support::for_terminal(*processes));
  }
}

std::vector<const isomem_transport_plugin*> transport_candidates(const isomem_services& services) {
  constexpr const char* kVariable = "NVSHMEM_REMOTE_TRANSPORT";
  if (const std::optional<std::string> wanted = support::setting(services, kVariable)) {
    // NVIDIA's IBGDA runs with "none", but ours needs a transport for what kernels do not post.
    if (wanted == "none" && !support::flag_setting(services, "NVSHMEM_IB_ENABLE_IBGDA")) return {};
    const std::string name = wanted == "none" ? "ibrc" : *wanted;
    return {load_named_plugin<isomem_transport_plugin>(services, name, kVariable)};
  }
  std::vector<const isomem_transport_plugin*> candidates;
  for (const auto& [name, path] : plugins_of_kind<isomem_transport_plugin>(services)) {
    const auto* plugin = load_unnamed_plugin<isomem_transport_plugin>(services, path);
    if (plugin != nullptr) candidates.push_back(plugin);
  }
  // Equal priorities keep the order of their names.
  std::ranges::stable_sort(candidates, std::greater(), &isomem_transport_plugin::priority);
  return candidates;
}

const isomem_transport_plugin* load_transport(const isomem_services& services, const char* name) {
  return load_named_plugin<isomem_transport_plugin>(services, name, nullptr);
}

const isomem_nic_plugin* load_nic(const isomem_services& services, const char* name) {
  return load_named_plugin<isomem_nic_plugin>(services, name, nullptr);
}

std::string describe_transports(const isomem_services& services) {
  return describe_plugins<isomem_transport_plugin>(services);
}

}  // namespace isomem::runtime
