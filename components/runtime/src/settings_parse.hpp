// From a value as people type it to the one spelling that the services table promises.
#pragma once

#include <string>
#include <string_view>

#include "settings_table.hpp"

namespace isomem::runtime {

// Throws std::invalid_argument with what is wrong, worded to follow "the value ...".
std::string parse_setting(const SettingType& type, std::string_view typed);

// For people: "size", "0 to 15", "device, sysmem".
std::string describe_type(const SettingType& type);

}  // namespace isomem::runtime
