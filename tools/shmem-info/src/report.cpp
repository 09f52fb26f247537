#include "report.hpp"

#include <fmt/core.h>
#include <isomem/abi/heap.h>
#include <isomem/component/ibgda.h>
#include <isomem/component/inventory.h>
#include <isomem/component/profile.h>
#include <isomem/component/proxy.h>
#include <isomem/component/runtime.h>

#include <isomem/support/error.hpp>

#include "build_options.hpp"

namespace isomem::info {
namespace {

OptionalText optional_text(const char* text) {
  return text != nullptr ? OptionalText(text) : std::nullopt;
}

std::string abi_version_text(uint32_t abi_version) {
  return fmt::format("{}.{}", abi_version >> 16, abi_version & 0xffff);
}

Pairs has_run_on() {
  return {
      {"IBGDA", "a software NIC, from CPU threads and from kernels; never a real NIC"},
      {"multi-node NVLink", "software models of the CUDA driver and NVML; never a real fabric"},
      {"multicast (NVLS)", "software models of the CUDA driver and multimem; never an NVSwitch"}};
}

void add_setting(void* context, const isomem_setting_record* record) {
  auto& settings = *static_cast<Settings*>(context);
  const auto has = [record](uint32_t flag) { return (record->flags & flag) != 0; };
  if (has(ISOMEM_SETTING_UNKNOWN)) {
    settings.unknown.push_back({record->name, optional_text(record->suggestion), record->origin});
    return;
  }
  settings.known.push_back(
      {record->name, record->type, record->help, optional_text(record->default_value),
       optional_text(record->typed), optional_text(record->value), optional_text(record->problem),
       has(ISOMEM_SETTING_ADDITION), has(ISOMEM_SETTING_AGREED), has(ISOMEM_SETTING_IGNORED),
       has(ISOMEM_SETTING_NUMBER), record->origin});
}

void add_conf_file(void* context, const isomem_conf_file_record* record) {
  static_cast<Settings*>(context)->files.push_back(
      {record->path,
       record->was_read != 0,
       {record->problems, record->problems + record->problem_count}});
}

void add_folder(void* context, const char* folder) {
  static_cast<Report*>(context)->plugin_folders.emplace_back(folder);
}

void add_plugin(void* context, const isomem_plugin_record* record) {
  static_cast<Report*>(context)->plugins.push_back(
      {record->kind, record->name, record->path, optional_text(record->problem),
       optional_text(record->version), optional_text(record->description),
       record->problem == nullptr ? OptionalText(abi_version_text(record->abi_version))
                                  : std::nullopt});
}

}  // namespace

Settings gather_settings() {
  Settings settings;
  support::check(isomem_runtime_list_settings, add_setting, &settings);
  support::check(isomem_runtime_list_conf_files, add_conf_file, &settings);
  return settings;
}

Report gather_report() {
  Report report{.abi_version = abi_version_text(isomem_runtime_abi_version()),
                .components = {{"runtime", isomem_runtime_version()},
                               {"heap", isomem_heap_version()},
                               {"team", isomem_team_version()},
                               {"proxy", isomem_proxy_version()},
                               {"ibgda", isomem_ibgda_version()},
                               {"profile", isomem_profile_version()}},
                .build = build_options(),
                .has_run_on = has_run_on(),
                .gpus = gather_gpus(),
                .settings = gather_settings()};
  support::check(isomem_runtime_list_plugin_folders, add_folder, &report);
  support::check(isomem_runtime_list_plugins, add_plugin, &report);
  return report;
}

}  // namespace isomem::info
