// Text helpers for settings, the log and the plugin loader. None depends on the locale.
#pragma once

#include <algorithm>
#include <isomem/support/text.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace isomem::runtime::text {

inline std::string lower(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return result;
}

inline bool is_listed(std::string_view word, std::string_view words_with_spaces) {
  const std::vector<std::string> words = support::split(words_with_spaces, ' ');
  return std::find(words.begin(), words.end(), word) != words.end();
}

}  // namespace isomem::runtime::text
