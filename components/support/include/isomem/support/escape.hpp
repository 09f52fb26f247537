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

inline bool is_control(uint32_t code) { return code < 0x20 || (code >= 0x7f && code < 0xa0); }

inline std::string hex_escape(char letter, int digits, uint32_t value) {
  char text[16];
  std::snprintf(text, sizeof text, "\\%c%0*x", letter, digits, value);
  return text;
}

// With its quotes, and all in ASCII. Each byte that is not UTF-8 becomes U+FFFD.
inline std::string json_string(std::string_view text) {
  std::string result = "\"";
  while (!text.empty()) {
    const uint32_t code = take_utf8(text).code.value_or(0xfffd);
    if (code == '"' || code == '\\') {
      result += {'\\', static_cast<char>(code)};
    } else if (code < 0x80 && !is_control(code)) {
      result += static_cast<char>(code);
    } else {
      char16_t units[2];
      const char16_t* end = boost::locale::utf::utf_traits<char16_t>::encode(code, units);
      for (const char16_t* unit = units; unit != end; ++unit) result += hex_escape('u', 4, *unit);
    }
  }
  return result + '"';
}

}  // namespace isomem::support
