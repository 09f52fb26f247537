// The report as aligned tables, for a terminal.
#include <fmt/core.h>
#include <algorithm>
#include <isomem/support/escape.hpp>
#include <vector>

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

// One row for each member of an object of strings.
std::vector<Row> member_rows(const json::value& object) {
  std::vector<Row> rows;
  for (const json::key_value_pair& member : object.as_object()) {
    rows.push_back({member.key_c_str(), member.value().as_string().c_str()});
  }
  return rows;
}

void print_plugins(std::ostream& out, const json::value& report) {
  std::vector<Row> folders;
  for (const json::value& folder : report.at("plugin_folders").as_array()) {
    folders.push_back({folder.as_string().c_str()});
  }
  print_section(out, "Plugin folders", folders);

  std::vector<Row> rows;
  for (const json::value& plugin : report.at("plugins").as_array()) {
    const auto text = [&](const char* key) { return text_of(plugin, key); };
    if (!plugin.at("problem").is_null()) {
      rows.push_back({text("kind"), text("name"), fmt::format("CANNOT LOAD: {}", text("problem"))});
    } else {
      rows.push_back({text("kind"), text("name"), text("version"),
                      fmt::format("ABI {}", text("abi_version")), text("description")});
    }
  }
  print_section(out, "Plugins", rows);
}

void print_gpus(std::ostream& out, const json::value& report) {
  std::vector<Row> rows;
  for (const json::value& gpu : report.at("gpus").as_array()) {
    rows.push_back({fmt::format("{}", rows.size()), text_of(gpu, "name"),
                    text_of(gpu, "pci_address"),
                    fmt::format("compute capability {}", text_of(gpu, "compute_capability")),
                    fmt::format("{} bytes", gpu.at("memory_bytes").as_uint64()),
                    gpu.at("vmm").as_bool() ? "VMM" : "no VMM"});
  }
  const std::string problem = text_of(report, "gpu_problem");
  if (!problem.empty())
    rows.push_back({fmt::format("{}{}", rows.empty() ? "none: " : "", problem)});
  const std::string driver = text_of(report, "cuda_driver");
  print_section(out, driver.empty() ? "GPUs" : fmt::format("GPUs (CUDA driver {})", driver), rows);
}

void print_conf_files(std::ostream& out, const json::value& report) {
  std::vector<Row> rows;
  std::vector<Row> problems;
  for (const json::value& file : report.at("conf_files").as_array()) {
    rows.push_back({text_of(file, "path"), file.at("read").as_bool() ? "read" : "not read"});
    for (const json::value& problem : file.at("problems").as_array()) {
      problems.push_back({problem.as_string().c_str()});
    }
  }
  print_section(out, "Configuration files (a later one wins, and each wins over the environment)",
                rows);
  if (!problems.empty()) print_section(out, "Problems in those files", problems);
}

void print_settings(std::ostream& out, const json::value& report) {
  std::vector<Row> used = {{"NAME", "DEFAULT", "VALUE", "FROM"}};
  std::vector<Row> ignored;
  std::vector<Row> wrong;
  for (const json::value& setting : report.at("settings").as_array()) {
    const bool is_bad = !setting.at("problem").is_null();
    if (is_bad) wrong.push_back({text_of(setting, "problem")});
    const std::string origin = setting.at("origin") != "default" ? text_of(setting, "origin") : "";
    if (setting.at("ignored").as_bool()) {
      ignored.push_back({text_of(setting, "name"), text_of(setting, "value"), origin});
    } else {
      used.push_back({text_of(setting, "name") + (setting.at("addition").as_bool() ? " +" : ""),
                      text_of(setting, "default", "(unset)"),
                      is_bad ? "BAD VALUE" : text_of(setting, "value", "(unset)"), origin});
    }
  }
  print_section(out, "Settings that are accepted and ignored", ignored);
  print_section(out, "Settings (sizes are in bytes; + marks Isomem's additions)", used);

  std::vector<Row> unknown;
  for (const json::value& variable : report.at("unknown_variables").as_array()) {
    const std::string suggestion = text_of(variable, "did_you_mean");
    unknown.push_back({text_of(variable, "name"), text_of(variable, "origin"),
                       suggestion.empty() ? "" : fmt::format("did you mean {}?", suggestion)});
  }
  if (!unknown.empty()) print_section(out, "Variables that are not settings", unknown);
  if (!wrong.empty()) print_section(out, "Bad values", wrong);
}

}  // namespace

void print_text(std::ostream& out, const json::value& report) {
  out << fmt::format("Isomem {}, ABI {}\n", ISOMEM_PROJECT_VERSION, text_of(report, "abi_version"));
  print_section(out, "Components", member_rows(report.at("components")));
  print_section(out, "Build", member_rows(report.at("build")));
  print_section(out, "What these paths have run on", member_rows(report.at("has_run_on")));
  print_plugins(out, report);
  print_gpus(out, report);
  print_settings(out, report);
  print_conf_files(out, report);
}

}  // namespace isomem::info
