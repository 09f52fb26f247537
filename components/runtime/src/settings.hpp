// The settings of one PE, read once from its environment.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "settings_table.hpp"

namespace isomem::runtime {

using Environment = std::map<std::string, std::string, std::less<>>;

// A copy, so that other threads can look things up while the program calls setenv.
Environment process_environment();

struct SettingValue {
  const Setting* row;
  std::string name;
  std::optional<std::string> typed;  // A blank value counts as unset.
  std::optional<std::string> default_value;
  std::optional<std::string> value;  // The default, if `typed` is missing or wrong.
  std::string problem;               // A sentence that names the variable; empty if all is well.
};

// A variable that looks like a setting and is not one.
struct UnknownVariable {
  std::string name;
  std::string suggestion;  // Empty unless a setting's name is close.
};

class Settings {
 public:
  explicit Settings(Environment environment);

  // As isomem_services::setting.
  const char* find(std::string_view name) const;

  const std::vector<SettingValue>& values() const { return values_; }
  std::vector<UnknownVariable> unknown_variables() const;

 private:
  const SettingValue* find_in_table(std::string_view name) const;

  Environment environment_;
  std::vector<SettingValue> values_;
};

}  // namespace isomem::runtime
