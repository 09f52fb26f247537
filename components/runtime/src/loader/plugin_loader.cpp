#include "loader/plugin_loader.hpp"

#include <unistd.h>

#include <cstdlib>
#include <isomem/support/error.hpp>
#include <isomem/support/services.hpp>

#include "loader/plugin_files.hpp"
#include "settings/text.hpp"

namespace isomem::runtime {
namespace {

// A launcher sets `sign` in the processes that it starts, and perhaps their number in `count`.
struct LauncherVariables {
  const char* sign;
  const char* count;
};

// A launcher comes before those that it may run under. Slurm's SLURM_NTASKS is not here, because a
// batch script has it too.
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

// The variable that shows this process to be, or possibly be, one of several; or empty.
std::string sign_of_other_processes(const isomem_services& services) {
  for (const auto& [sign, count] : kLauncherVariables) {
    if (!support::setting(services, sign)) continue;
    const std::optional<std::string> processes = support::setting(services, count);
    if (!processes) return sign;
    if (processes != "1") return count + ("=" + text::printable(*processes));
  }
  return "";
}

// Loading these means loading MPI, OpenSHMEM or PMIx, which takes longer than the rest of init.
bool is_last_resort(const isomem_services& services, const std::string& name) {
  return name == "mpi" || name == "shmem" ||
         (name == "pmix" && !support::setting(services, "PMIX_RANK"));
}

std::vector<std::string> folders_to_search(const isomem_services& services) {
  return plugin_folders(services.setting(services.context, "NVSHMEM_PLUGIN_PATH"));
}

template <class Table>
std::vector<PluginFile> plugins_of_kind(const isomem_services& services) {
  return find_plugins(kPluginKind<Table>, folders_to_search(services));
}

std::string plugin_state(const isomem_services& services, const isomem_bootstrap_plugin& plugin) {
  return plugin.detect(&services) > 0 ? "available" : "available, but does not see its launcher";
}

template <class Table>
std::string plugin_state(const isomem_services&, const Table&) {
  return "available";
}

template <class Table>
std::string describe_plugins(const isomem_services& services) {
  std::string lines;
  for (const PluginFile& file : plugins_of_kind<Table>(services)) {
    const LoadedPlugin plugin = load_plugin<Table>(file);
    lines +=
        "\n  " + text::printable(file.name + ": " +
                                 (plugin.table != nullptr ? plugin_state(services, *plugin.table)
                                                          : "cannot load: " + plugin.refusal));
  }
  return kPluginKind<Table> +
         (" plugins in " + text::printable(text::joined(folders_to_search(services), ", "))) + ":" +
         (lines.empty() ? " none" : lines);
}

// Scripts name NVIDIA's files, which are of no use here. Sites build the MPI one under their MPI's
// name.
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

// `wanted` is a path, a file name or a name. NVIDIA's file names stand for our plugins.
template <class Table>
std::optional<PluginFile> locate_plugin(const isomem_services& services, std::string wanted) {
  if (wanted.find('/') != std::string::npos) return PluginFile{wanted, wanted};
  if (wanted.find(".so") != std::string::npos) {
    for (const std::string& folder : folders_to_search(services)) {
      PluginFile file{wanted, std::string(folder).append("/").append(wanted)};
      if (access(file.path.c_str(), F_OK) == 0) return file;
    }
    const std::string upstream = std::string("nvshmem_") + kPluginKind<Table> + "_";
    if (!wanted.starts_with(upstream)) return std::nullopt;
    wanted = wanted.substr(upstream.size(), wanted.find(".so") - upstream.size());
  }
  for (const PluginFile& file : plugins_of_kind<Table>(services)) {
    if (file.name == text::lower(wanted)) return file;
  }
  return std::nullopt;
}

// `variable` is the setting that asked for it, or null if the program did.
template <class Table>
const Table* load_named_plugin(const isomem_services& services, const std::string& wanted,
                               const char* variable) {
  const std::optional<PluginFile> file = locate_plugin<Table>(services, wanted);
  const LoadedPlugin plugin = file ? load_plugin<Table>(*file) : LoadedPlugin<Table>{};
  if (plugin.table != nullptr) return plugin.table;

  std::string message = std::string("the ") + kPluginKind<Table> + " plugin \"" + wanted + "\"";
  if (variable != nullptr) message += std::string(" (from ") + variable + ")";
  message += file ? " cannot load: " + plugin.refusal
                  : " was not found; install it, or add its folder to NVSHMEM_PLUGIN_PATH";
  throw support::Error(file ? plugin.status : ISOMEM_ERROR_INVALID_VALUE,
                       text::printable(message) + "\n" + describe_plugins<Table>(services));
}

// Null for a plugin that was found but cannot load. A wrong version is worth a warning; a missing
// network library is ordinary.
template <class Table>
const Table* load_unnamed_plugin(const isomem_services& services, const PluginFile& file) {
  const LoadedPlugin plugin = load_plugin<Table>(file);
  if (plugin.table == nullptr) {
    support::log(
        services, plugin.status == ISOMEM_ERROR_VERSION ? ISOMEM_LOG_WARN : ISOMEM_LOG_INFO,
        kPluginKind<Table>, text::printable("passing over " + file.path + ": " + plugin.refusal));
  }
  return plugin.table;
}

const isomem_bootstrap_plugin* best_detected(const isomem_services& services, bool last_resort) {
  const isomem_bootstrap_plugin* best = nullptr;
  int best_score = 0;
  for (const PluginFile& file : plugins_of_kind<isomem_bootstrap_plugin>(services)) {
    if (is_last_resort(services, file.name) != last_resort) continue;
    const auto* plugin = load_unnamed_plugin<isomem_bootstrap_plugin>(services, file);
    const int score = plugin != nullptr ? plugin->detect(&services) : 0;
    if (score > best_score) {
      best = plugin;
      best_score = score;
    }
  }
  return best;
}

const isomem_bootstrap_plugin* detect_bootstrap(const isomem_services& services) {
  if (const auto* plugin = best_detected(services, false)) return plugin;
  const std::string sign = sign_of_other_processes(services);
  if (sign.empty()) return nullptr;
  if (const auto* plugin = best_detected(services, true)) return plugin;
  throw support::Error(
      ISOMEM_ERROR_NOT_SUPPORTED,
      sign +
          " shows that a launcher started this process, but no bootstrap plugin serves that "
          "launcher. Name one in NVSHMEM_BOOTSTRAP, or set it to none to run as a job of one "
          "PE.\n" +
          describe_plugins<isomem_bootstrap_plugin>(services));
}

// PMI is NVIDIA's default, so scripts carry it to other launchers, and to none.
const isomem_bootstrap_plugin* preferring(const isomem_services& services, const char* name,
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
    return pmix ? preferring(services, "pmix", "NVSHMEM_BOOTSTRAP_PMI")
                : preferring(services, "pmi", variable);
  }
  if (wanted == "plugin") {
    variable = "NVSHMEM_BOOTSTRAP_PLUGIN";
    wanted = support::setting(services, variable);
    if (!wanted) {
      throw support::Error(ISOMEM_ERROR_INVALID_VALUE,
                           "NVSHMEM_BOOTSTRAP=plugin needs a name or path in "
                           "NVSHMEM_BOOTSTRAP_PLUGIN");
    }
  }
  const std::string own = own_bootstrap_name(*wanted);
  if (own == "pmi" && own != wanted) return preferring(services, "pmi", variable);
  return load_named_plugin<isomem_bootstrap_plugin>(services, own, variable);
}

void require_launchers_count(const isomem_services& services, const isomem_bootstrap_plugin& plugin,
                             int32_t pes) {
  if (std::string_view(plugin.name) == "uid") return;  // The user has given its count.
  if (pes > 1 && plugin.detect(&services) > 0) return;
  for (const auto& [sign, count] : kLauncherVariables) {
    const std::optional<std::string> processes = support::setting(services, count);
    if (!support::setting(services, sign) || !processes) continue;
    if (std::strtol(processes->c_str(), nullptr, 10) <= pes) return;
    throw support::Error(ISOMEM_ERROR_INVALID_VALUE,
                         std::string("the ") + plugin.name + " bootstrap found a job of " +
                             std::to_string(pes) + ", but the launcher has " + count + "=" +
                             text::printable(*processes) +
                             ". Unset NVSHMEM_BOOTSTRAP, or use the launcher that it serves");
  }
}

std::vector<const isomem_transport_plugin*> transport_candidates(const isomem_services& services) {
  constexpr const char* kVariable = "NVSHMEM_REMOTE_TRANSPORT";
  if (const std::optional<std::string> wanted = support::setting(services, kVariable)) {
    // NVIDIA's IBGDA can run with no other transport, and ours needs one beside it.
    if (wanted == "none" && !support::flag_setting(services, "NVSHMEM_IB_ENABLE_IBGDA")) return {};
    const std::string name = wanted == "none" ? "ibrc" : *wanted;
    return {load_named_plugin<isomem_transport_plugin>(services, name, kVariable)};
  }
  std::vector<const isomem_transport_plugin*> candidates;
  for (const PluginFile& file : plugins_of_kind<isomem_transport_plugin>(services)) {
    const auto* plugin = load_unnamed_plugin<isomem_transport_plugin>(services, file);
    if (plugin == nullptr) continue;
    // Equal priorities keep the order of their names.
    const auto is_worse = [&](const auto* other) { return other->priority < plugin->priority; };
    candidates.insert(std::find_if(candidates.begin(), candidates.end(), is_worse), plugin);
  }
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
