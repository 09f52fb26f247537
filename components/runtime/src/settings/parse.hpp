// Parses a setting's value into the canonical form that isomem_services::setting returns.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "settings/table.hpp"

namespace isomem::runtime {

// Strips surrounding white space, and the quotes that a container's --env-file leaves in place.
std::string_view bare_value(std::string_view typed);

// Returns nothing for a value that selects the default. Throws std::invalid_argument with a phrase
// such as "is negative".
std::optional<std::string> parse_setting(const SettingType& type, std::string_view typed);

// A sentence for the help text on the type's aliases, with a leading space; or empty.
std::string describe_aliases(const SettingType& type);

// The type as shown to users: "size", "0 to 15", "device, sysmem".
std::string describe_type(const SettingType& type);

}  // namespace isomem::runtime
