// The facts that shmem-info gathers, and the functions that print them as text, JSON or Markdown.
#pragma once

#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

namespace isomem::info {

using OptionalText = std::optional<std::string>;
using Pairs = std::vector<std::pair<std::string, std::string>>;

struct Plugin {
  std::string kind, name, path;
  OptionalText problem, version, description, abi_version;
};

struct GpuInfo {
  std::string name, pci_address, compute_capability;
  uint64_t memory_bytes = 0;
  bool has_vmm = false;
};

struct Gpus {
  OptionalText driver_version;
  OptionalText problem;  // Why the GPUs could not be listed.
  std::vector<GpuInfo> devices;
};

struct Setting {
  std::string name, type, help;
  OptionalText default_value, typed, value, problem;
  bool is_addition, must_agree, is_ignored, is_number;
  std::string origin;
};

struct UnknownVariable {
  std::string name;
  OptionalText suggestion;
  std::string origin;
};

struct ConfFile {
  std::string path;
  bool was_read;
  std::vector<std::string> problems;
};

struct Settings {
  std::vector<Setting> known;
  std::vector<UnknownVariable> unknown;
  std::vector<ConfFile> files;
};

struct Report {
  std::string abi_version;
  Pairs components;
  Pairs build;
  Pairs has_run_on;  // What each feature that needs special hardware has been tested on.
  std::vector<std::string> plugin_folders;
  std::vector<Plugin> plugins;
  Gpus gpus;
  Settings settings;
};

Gpus gather_gpus();
Settings gather_settings();
Report gather_report();

void print_text(std::ostream& out, const Report& report);
void print_json(std::ostream& out, const Report& report);
// Prints docs/settings.md, which shows only defaults and so does not depend on the environment.
void print_markdown(std::ostream& out, const Settings& settings);

}  // namespace isomem::info
