// Variables, file names and plugins' own words can hold any bytes. These keep them mere text.
#pragma once

#include <string>
#include <string_view>

namespace isomem::info {

// Control characters, and bytes that are not UTF-8, become \xNN.
std::string for_terminal(std::string_view text);

// With its quotes, and all in ASCII. Each byte that is not UTF-8 becomes U+FFFD.
std::string json_string(std::string_view text);

}  // namespace isomem::info
