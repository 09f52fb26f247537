// The one copy of Boost.JSON's compiled code, and the escaping that its serializer lacks.
#include <boost/json/src.hpp>
#include <isomem/support/escape.hpp>
#include <isomem/support/json.hpp>

namespace isomem::support {

// JSON's own syntax has none of the characters that are escaped here, so all are inside strings.
std::string json_text(const boost::json::value& value) {
  const std::string serialized = boost::json::serialize(value);
  std::string text;
  text.reserve(serialized.size());
  for (std::string_view rest = serialized; !rest.empty();) {
    const uint32_t code = take_utf8(rest).code.value_or(0xfffd);
    if (code < 0x7f && code != '<') {
      text += static_cast<char>(code);
      continue;
    }
    char16_t units[2];
    const char16_t* end = boost::locale::utf::utf_traits<char16_t>::encode(code, units);
    for (const char16_t* unit = units; unit != end; ++unit) {
      text += fmt::format("\\u{:04x}", unsigned{*unit});
    }
  }
  return text;
}

}  // namespace isomem::support
