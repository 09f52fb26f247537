// Text helpers for settings, the log and the plugin loader. None depends on the locale.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <isomem/support/text.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace isomem::runtime::text {

using support::split;
using support::trimmed;

inline std::string lower(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return result;
}

inline bool is_listed(std::string_view word, std::string_view words_with_spaces) {
  const std::vector<std::string> words = split(words_with_spaces, ' ');
  return std::find(words.begin(), words.end(), word) != words.end();
}

// Escapes control characters, so that a user's text cannot add lines or move the cursor.
inline std::string printable(std::string_view text) {
  std::string result;
  for (const unsigned char byte : text) {
    const bool is_control = byte < 0x20 || byte == 0x7f;
    result += is_control ? fmt::format("\\x{:02x}", byte) : std::string(1, static_cast<char>(byte));
  }
  return result;
}

}  // namespace isomem::runtime::text
