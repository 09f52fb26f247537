// From a value as people type it to the one spelling that the services table promises.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "settings/table.hpp"

namespace isomem::runtime {

// Without outer blanks, or the quotes that a container's --env-file leaves on.
std::string_view bare_value(std::string_view typed);

// Nothing for a value that means the default. Throws std::invalid_argument with what is wrong,
// worded to follow "the value ...".
std::optional<std::string> parse_setting(const SettingType& type, std::string_view typed);

// A sentence on the other spellings that the type takes, after a space; or nothing.
std::string describe_aliases(const SettingType& type);

// For people: "size", "0 to 15", "device, sysmem".
std::string describe_type(const SettingType& type);

}  // namespace isomem::runtime
