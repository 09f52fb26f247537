// The text of the PMI-1 wire protocol: lines of "cmd=NAME key=value ...".
#pragma once

#include <algorithm>
#include <boost/algorithm/hex.hpp>
#include <isomem/support/fail.hpp>
#include <isomem/support/text.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace isomem::bootstrap {

class Reply {
 public:
  // Removes the first line from `received`, if that line is complete. Throws if it is malformed.
  static std::optional<Reply> take(std::string& received) {
    constexpr size_t kLongestReply = 1 << 16;
    const size_t end = received.find('\n');
    if (std::min(end, received.size()) > kLongestReply) Reply(received).reject("is too long");
    if (end == std::string::npos) return std::nullopt;
    Reply reply(received.substr(0, end));
    received.erase(0, end + 1);
    reply.word("cmd");
    return reply;
  }

  // For messages: printable, short, and without the value, which may be the job's secret.
  std::string shown() const {
    std::string text = line_.substr(0, std::min<size_t>(line_.find("value="), 120));
    const auto unprintable = [](char letter) { return letter < ' ' || letter > '~'; };
    std::ranges::replace_if(text, unprintable, '?');
    return text;
  }

  std::optional<std::string_view> find(std::string_view key) const {
    for (std::string_view rest = line_; !rest.empty();) {
      const std::string_view field = rest.substr(0, rest.find(' '));
      if (field.starts_with(key) && field.substr(key.size()).starts_with('=')) {
        return field.substr(key.size() + 1);
      }
      rest.remove_prefix(std::min(field.size() + 1, rest.size()));
    }
    return std::nullopt;
  }

  bool is(std::string_view command) const { return find("cmd") == command; }
  // Slurm's replies to publish_name and lookup_name have an info field in place of rc.
  bool succeeded() const { return find("rc").value_or("0") == "0" && find("info") != "fail"; }

  // These throw if the field is missing or malformed.
  std::string_view word(std::string_view key) const {
    if (const std::optional<std::string_view> value = find(key)) return *value;
    reject(fmt::format("lacks {}", key));
  }
  size_t number(std::string_view key) const {
    if (const std::optional<size_t> value = support::parse_number<size_t>(word(key))) return *value;
    reject(fmt::format("has no number for {}", key));
  }

 private:
  explicit Reply(std::string line) : line_(std::move(line)) {}

  [[noreturn]] void reject(std::string_view fault) const {
    support::fail(ISOMEM_ERROR_NETWORK, "the launcher's PMI reply {}: {}", fault, shown());
  }

  std::string line_;
};

// Records are sent in hexadecimal, since a PMI value cannot hold a space, newline or equals sign.
inline std::string to_hex(std::string_view bytes) {
  return boost::algorithm::hex_lower(std::string(bytes));
}

// False unless `text` is the hexadecimal of exactly `bytes` bytes.
inline bool from_hex(std::string_view text, char* data, size_t bytes) {
  const bool is_hex = text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
  if (!is_hex || text.size() != 2 * bytes) return false;
  boost::algorithm::unhex(text.begin(), text.end(), data);
  return true;
}

}  // namespace isomem::bootstrap
