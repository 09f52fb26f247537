// Parses a launcher's replies, and encodes values in hexadecimal.
#include "reply.hpp"

#include <fmt/core.h>
#include <isomem/support/error.hpp>
#include <isomem/support/text.hpp>

#include <algorithm>

namespace isomem::bootstrap {
namespace {

constexpr size_t kLongestReply = 1 << 16;
constexpr std::string_view kHexDigits = "0123456789abcdef";

support::Error malformed_reply(const Reply& reply, const std::string& fault) {
  return {ISOMEM_ERROR_NETWORK,
          fmt::format("the launcher's PMI reply {}: {}", fault, reply.shown())};
}

}  // namespace

std::optional<Reply> Reply::take(std::string& received) {
  const size_t end = received.find('\n');
  if (std::min(end, received.size()) > kLongestReply)
    throw malformed_reply(Reply(received), "is too long");
  if (end == std::string::npos) return std::nullopt;
  Reply reply(received.substr(0, end));
  received.erase(0, end + 1);
  reply.word("cmd");
  return reply;
}

std::string Reply::shown() const {
  std::string text = line_.substr(0, std::min<size_t>(line_.find("value="), 120));
  const auto unprintable = [](char letter) { return letter < ' ' || letter > '~'; };
  std::ranges::replace_if(text, unprintable, '?');
  return text;
}

std::optional<std::string_view> Reply::find(std::string_view key) const {
  for (std::string_view rest = line_; !rest.empty();) {
    const std::string_view field = rest.substr(0, rest.find(' '));
    if (field.starts_with(key) && field.substr(key.size()).starts_with('=')) {
      return field.substr(key.size() + 1);
    }
    rest.remove_prefix(std::min(field.size() + 1, rest.size()));
  }
  return std::nullopt;
}

std::string_view Reply::word(std::string_view key) const {
  if (const std::optional<std::string_view> value = find(key)) return *value;
  throw malformed_reply(*this, fmt::format("lacks {}", key));
}

size_t Reply::number(std::string_view key) const {
  if (const std::optional<size_t> value = support::parse_number<size_t>(word(key))) return *value;
  throw malformed_reply(*this, fmt::format("has no number for {}", key));
}

std::string to_hex(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes) text += {kHexDigits[byte / 16], kHexDigits[byte % 16]};
  return text;
}

bool from_hex(std::string_view text, char* data, size_t bytes) {
  if (text.size() != 2 * bytes || text.find_first_not_of(kHexDigits) != std::string::npos) {
    return false;
  }
  for (size_t index = 0; index < bytes; ++index) {
    data[index] = static_cast<char>(16 * kHexDigits.find(text[2 * index]) +
                                    kHexDigits.find(text[2 * index + 1]));
  }
  return true;
}

}  // namespace isomem::bootstrap
