// Escapes users' text for a terminal or an HTML page. Variables, file names and host names can hold
// any bytes. This header needs Boost's headers.
#pragma once

#include <fmt/core.h>

#include <boost/locale/utf.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace isomem::support {

struct Utf8Character {
  std::string_view bytes;
  std::optional<uint32_t> code;  // Empty if `bytes` is one byte that is not valid UTF-8.
};

// Removes the first character from `rest`, which must not be empty.
inline Utf8Character take_utf8(std::string_view& rest) {
  namespace utf = boost::locale::utf;
  const char* end = rest.data();
  const utf::code_point code = utf::utf_traits<char>::decode(end, rest.data() + rest.size());
  Utf8Character character{rest.substr(0, 1)};
  if (code != utf::illegal && code != utf::incomplete) {
    character = {rest.substr(0, end - rest.data()), code};
  }
  rest.remove_prefix(character.bytes.size());
  return character;
}

// Control characters, and bytes that are not valid UTF-8, become \xNN.
inline std::string for_terminal(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto [bytes, code] = take_utf8(text);
    if (code && *code >= 0x20 && (*code < 0x7f || *code >= 0xa0)) {
      result += bytes;
      continue;
    }
    for (const unsigned char byte : bytes) result += fmt::format("\\x{:02x}", byte);
  }
  return result;
}

// As for_terminal, and safe as an element's content or as a quoted attribute.
inline std::string for_html(std::string_view text) {
  std::string result;
  for (const char letter : for_terminal(text)) {
    const bool is_markup = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    result += is_markup ? fmt::format("&#{:d};", int{letter}) : std::string(1, letter);
  }
  return result;
}

}  // namespace isomem::support
