// The little that settings, the log and the plugin loader do with text. None of it uses the locale.
#pragma once

#include <algorithm>
#include <isomem/support/configuration.hpp>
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

inline std::string joined(const std::vector<std::string>& pieces, std::string_view separator) {
  std::string result;
  for (const std::string& piece : pieces) {
    if (&piece != pieces.data()) result += separator;
    result += piece;
  }
  return result;
}

inline bool is_listed(std::string_view word, std::string_view words_with_spaces) {
  const std::vector<std::string> words = split(words_with_spaces, ' ');
  return std::find(words.begin(), words.end(), word) != words.end();
}

// With control characters spelt out, so that a user's text cannot add lines or move the cursor.
inline std::string printable(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string result;
  for (const unsigned char byte : text) {
    if (byte < 0x20 || byte == 0x7f) {
      result += {'\\', 'x', kDigits[byte >> 4], kDigits[byte & 15]};
    } else {
      result += static_cast<char>(byte);
    }
  }
  return result;
}

}  // namespace isomem::runtime::text
