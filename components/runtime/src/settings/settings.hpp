// The settings of one PE, read once from its environment and the configuration files.
#pragma once

#include <isomem/support/configuration.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "settings/table.hpp"

namespace isomem::runtime {

using Environment = support::Variables;

struct SettingValue {
  const Setting* row;
  std::string name;
  std::optional<std::string> typed;  // A blank value counts as unset.
  std::optional<std::string> default_value;
  std::optional<std::string> value;  // The default, if `typed` is missing or wrong.
  std::string problem;               // An error that names the variable, or empty.
  std::string origin = "default";    // Or "environment", PATH:LINE, or the setting that implies it.
};

// A variable that begins with NVSHMEM_ but is not in the table.
struct UnknownVariable {
  std::string name;
  std::string suggestion;  // Empty unless a setting's name is close.
  std::string origin;
};

class Settings {
 public:
  explicit Settings(support::Configuration configuration = support::read_configuration());

  // As isomem_services::setting.
  const char* find(std::string_view name) const;

  const std::vector<SettingValue>& values() const { return values_; }
  const std::vector<support::ConfigurationFile>& files() const { return configuration_.files; }
  std::vector<UnknownVariable> unknown_variables() const;

 private:
  const SettingValue* find_in_table(std::string_view name) const;
  void imply_ibgda();

  support::Configuration configuration_;
  std::vector<SettingValue> values_;
};

}  // namespace isomem::runtime
