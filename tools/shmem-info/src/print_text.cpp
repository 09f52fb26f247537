// The report as aligned tables, for a terminal.
#include <fmt/core.h>
#include <algorithm>
#include <isomem/support/escape.hpp>

#include "report.hpp"

namespace isomem::info {
namespace {

using Row = std::vector<std::string>;

// Aligns the columns. A row's last cell may be a long remark, so it never widens its column.
void print_section(std::ostream& out, const std::string& title, std::vector<Row> rows) {
  std::vector<size_t> widths;
  for (Row& row : rows) {
    while (row.size() > 1 && row.back().empty()) row.pop_back();
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column) {
      row[column] = support::for_terminal(row[column]);
      if (column + 1 < row.size()) widths[column] = std::max(widths[column], row[column].size());
    }
  }
  out << '\n' << title << '\n';
  for (Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      if (column + 1 < row.size()) row[column].resize(widths[column], ' ');
      out << "  " << row[column];
    }
    out << '\n';
  }
  if (rows.empty()) out << "  none\n";
}

std::vector<Row> pair_rows(const Pairs& pairs) {
  std::vector<Row> rows;
  for (const auto& [name, value] : pairs) rows.push_back({name, value});
  return rows;
}

void print_plugins(std::ostream& out, const Report& report) {
  std::vector<Row> folders;
  folders.reserve(report.plugin_folders.size());
  for (const std::string& folder : report.plugin_folders) folders.push_back({folder});
  print_section(out, "Plugin folders", folders);

  std::vector<Row> rows;
  for (const Plugin& plugin : report.plugins) {
    if (plugin.problem) {
      rows.push_back({plugin.kind, plugin.name, fmt::format("CANNOT LOAD: {}", *plugin.problem)});
    } else {
      rows.push_back({plugin.kind, plugin.name, plugin.version.value_or(""),
                      fmt::format("ABI {}", plugin.abi_version.value_or("")),
                      plugin.description.value_or("")});
    }
  }
  print_section(out, "Plugins", rows);
}

void print_gpus(std::ostream& out, const Gpus& gpus) {
  std::vector<Row> rows;
  rows.reserve(gpus.devices.size());
  for (const GpuInfo& gpu : gpus.devices) {
    rows.push_back({fmt::format("{}", rows.size()), gpu.name, gpu.pci_address,
                    fmt::format("compute capability {}", gpu.compute_capability),
                    fmt::format("{} bytes", gpu.memory_bytes), gpu.has_vmm ? "VMM" : "no VMM"});
  }
  if (gpus.problem)
    rows.push_back({fmt::format("{}{}", rows.empty() ? "none: " : "", *gpus.problem)});
  print_section(
      out,
      gpus.driver_version ? fmt::format("GPUs (CUDA driver {})", *gpus.driver_version) : "GPUs",
      rows);
}

void print_conf_files(std::ostream& out, const std::vector<ConfFile>& files) {
  std::vector<Row> rows;
  std::vector<Row> problems;
  for (const ConfFile& file : files) {
    rows.push_back({file.path, file.was_read ? "read" : "not read"});
    for (const std::string& problem : file.problems) problems.push_back({problem});
  }
  print_section(out, "Configuration files (a later one wins, and each wins over the environment)",
                rows);
  if (!problems.empty()) print_section(out, "Problems in those files", problems);
}

void print_settings(std::ostream& out, const Settings& settings) {
  std::vector<Row> used = {{"NAME", "DEFAULT", "VALUE", "FROM"}};
  std::vector<Row> ignored;
  std::vector<Row> wrong;
  for (const Setting& setting : settings.known) {
    if (setting.problem) wrong.push_back({*setting.problem});
    const std::string origin = setting.origin != "default" ? setting.origin : "";
    if (setting.is_ignored) {
      ignored.push_back({setting.name, setting.value.value_or(""), origin});
    } else {
      used.push_back({setting.name + (setting.is_addition ? " +" : ""),
                      setting.default_value.value_or("(unset)"),
                      setting.problem ? "BAD VALUE" : setting.value.value_or("(unset)"), origin});
    }
  }
  print_section(out, "Settings that are accepted and ignored", ignored);
  print_section(out, "Settings (sizes are in bytes; + marks Isomem's additions)", used);

  std::vector<Row> unknown;
  unknown.reserve(settings.unknown.size());
  for (const auto& [name, suggestion, origin] : settings.unknown) {
    unknown.push_back(
        {name, origin, suggestion ? fmt::format("did you mean {}?", *suggestion) : ""});
  }
  if (!unknown.empty()) print_section(out, "Variables that are not settings", unknown);
  if (!wrong.empty()) print_section(out, "Bad values", wrong);
}

}  // namespace

void print_text(std::ostream& out, const Report& report) {
  out << fmt::format("Isomem {}, ABI {}\n", ISOMEM_PROJECT_VERSION, report.abi_version);
  print_section(out, "Components", pair_rows(report.components));
  print_section(out, "Build", pair_rows(report.build));
  print_section(out, "What these paths have run on", pair_rows(report.has_run_on));
  print_plugins(out, report);
  print_gpus(out, report.gpus);
  print_settings(out, report.settings);
  print_conf_files(out, report.settings.files);
}

}  // namespace isomem::info
