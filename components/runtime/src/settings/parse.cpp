#include "settings/parse.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <stdexcept>
#include <vector>

#include "settings/text.hpp"

namespace isomem::runtime {
namespace {

// Any wait longer than this would overflow a count of nanoseconds.
constexpr int64_t kMaxSeconds = 1'000'000'000;

// Kept as digits, because a double would round a size of more than 2^53 bytes.
struct TypedNumber {
  bool negative = false;
  std::string whole;     // Without leading zeros.
  std::string fraction;  // Without trailing zeros.
  std::string unit;
};

[[noreturn]] void refuse_value(const std::string& why) { throw std::invalid_argument(why); }

std::string take_digits(std::string_view& rest) {
  std::string digits(rest.substr(0, rest.find_first_not_of("0123456789")));
  rest.remove_prefix(digits.size());
  return digits;
}

bool take_character(std::string_view& rest, char character) {
  const bool found = rest.starts_with(character);
  if (found) rest.remove_prefix(1);
  return found;
}

// Handles "1e+09", which is how Python scripts print large floats.
void apply_exponent(TypedNumber& number, std::string_view& rest) {
  constexpr int kMaxExponent = 40;  // No int64_t has that many digits.
  if (!rest.starts_with('e') && !rest.starts_with('E')) return;
  const char* first = rest.data() + (rest.substr(1).starts_with('+') ? 2 : 1);
  int exponent = 0;
  const auto [end, error] = std::from_chars(first, rest.data() + rest.size(), exponent);
  if (error != std::errc() || exponent > kMaxExponent || exponent < -kMaxExponent) return;
  rest.remove_prefix(end - rest.data());
  const std::string zeros(kMaxExponent, '0');
  const std::string digits = zeros + number.whole + number.fraction + zeros;
  const size_t point = zeros.size() + number.whole.size() + exponent;
  number.whole = digits.substr(0, point);
  number.fraction = digits.substr(point);
}

std::string take_hexadecimal(std::string_view& rest) {
  uint64_t value = UINT64_MAX;  // from_chars leaves this unchanged on overflow.
  const char* end = std::from_chars(rest.data() + 2, rest.data() + rest.size(), value, 16).ptr;
  if (end == rest.data() + 2) refuse_value("is not a number");
  rest.remove_prefix(end - rest.data());
  return fmt::to_string(value);
}

TypedNumber read_number(std::string_view rest) {
  TypedNumber number;
  number.negative = take_character(rest, '-');
  if (!number.negative) take_character(rest, '+');
  if (rest.starts_with("0x") || rest.starts_with("0X")) {
    number.whole = take_hexadecimal(rest);
  } else {
    number.whole = take_digits(rest);
    if (take_character(rest, '.')) number.fraction = take_digits(rest);
    if (number.whole.empty() && number.fraction.empty()) refuse_value("is not a number");
    apply_exponent(number, rest);
  }
  if (rest.starts_with(',')) {
    refuse_value("is ambiguous: write a fraction with a point, and thousands with no separator");
  }
  number.whole.erase(0, number.whole.find_first_not_of('0'));
  number.fraction.erase(number.fraction.find_last_not_of('0') + 1);
  number.unit = text::lower(support::trimmed(rest));
  return number;
}

// The magnitude times `scale`, rounded up; nothing if that overflows.
std::optional<int64_t> scaled(const TypedNumber& number, int64_t scale) {
  int64_t part = 0;
  for (size_t place = number.fraction.size(); place-- > 0;) {
    part = (part + (number.fraction[place] - '0') * scale + 9) / 10;
  }
  int64_t total = 0;
  for (const char digit : number.whole) {
    if (__builtin_mul_overflow(total, 10, &total)) return std::nullopt;
    if (__builtin_add_overflow(total, (digit - '0') * scale, &total)) return std::nullopt;
  }
  if (__builtin_add_overflow(total, part, &total)) return std::nullopt;
  return total;
}

// As in NVSHMEM, only the unit's first letter counts.
int64_t bytes_in_unit(const std::string& unit) {
  if (unit.empty() || unit == "b" || unit == "bytes") return 1;
  const size_t power = std::string_view("kmgt").find(unit[0]);
  if (power == std::string_view::npos ||
      unit.find_first_not_of("abcdefghijklmnopqrstuvwxyz") != std::string::npos) {
    refuse_value("has an unknown unit: use K, M, G or T, as in 512M or 1.5 GiB");
  }
  return int64_t{1} << (10 * (power + 1));
}

std::optional<std::string> parse_size(const SettingType& type, std::string_view typed) {
  const TypedNumber number = read_number(typed);
  if (number.negative) refuse_value("is negative");
  const int64_t unit = bytes_in_unit(number.unit);
  // "1.5" has probably lost its unit, but "1181116006.4" is a script's arithmetic and is accepted.
  if (unit == 1 && !number.fraction.empty() && number.whole.size() < 4) {
    refuse_value("is a fraction of a byte: add a unit");
  }
  const std::optional<int64_t> bytes = scaled(number, unit);
  if (!bytes || *bytes > type.maximum) {
    refuse_value(fmt::format("is too large: the most is {} bytes", type.maximum));
  }
  return *bytes != 0 ? std::optional(fmt::to_string(*bytes)) : std::nullopt;
}

std::string parse_integer(const SettingType& type, std::string_view typed) {
  const TypedNumber number = read_number(typed);
  if ((!number.unit.empty() && number.unit != type.unit) || !number.fraction.empty()) {
    refuse_value("is not a whole number");
  }
  const std::optional<int64_t> magnitude = scaled(number, 1);
  int64_t value = magnitude.value_or(INT64_MAX) * (number.negative ? -1 : 1);
  if (type.clamps && value >= 0) value = std::clamp(value, type.minimum, type.maximum);
  if (value < type.minimum || value > type.maximum) {
    refuse_value(fmt::format("is outside the range {}", describe_type(type)));
  }
  return fmt::to_string(value);
}

std::string parse_seconds(std::string_view typed) {
  const TypedNumber number = read_number(typed);
  if (number.negative) refuse_value("is negative");
  if (!number.unit.empty() && number.unit != "s") refuse_value("is not a number of seconds");
  if (scaled(number, 1).value_or(INT64_MAX) > kMaxSeconds) {
    refuse_value(fmt::format("is too large: the most is {} seconds", kMaxSeconds));
  }
  const std::string whole = number.whole.empty() ? "0" : number.whole;
  return number.fraction.empty() ? whole : fmt::format("{}.{}", whole, number.fraction);
}

std::string parse_boolean(const std::string& word) {
  if (text::is_listed(word, "true yes on t y enable enabled")) return "1";
  if (text::is_listed(word, "false no off f n disable disabled none")) return "0";
  std::string_view rest = word;
  take_character(rest, '-');
  const std::string digits = take_digits(rest);
  if (!digits.empty() && rest.empty()) {
    return digits.find_first_not_of('0') != std::string::npos ? "1" : "0";
  }
  refuse_value("is not a boolean: use 1 or 0, true or false, yes or no, on or off");
}

std::optional<std::string> parse_kind(const SettingType& type, std::string_view typed) {
  if (typed.empty()) return std::nullopt;
  std::string word = text::lower(typed);
  switch (type.kind) {
    case SettingType::Kind::kBoolean: return parse_boolean(word);
    case SettingType::Kind::kSize: return parse_size(type, typed);
    case SettingType::Kind::kInteger: return parse_integer(type, typed);
    case SettingType::Kind::kSeconds: return parse_seconds(typed);
    case SettingType::Kind::kChoice:
      if (text::is_listed(word, type.choices)) return word;
      refuse_value(fmt::format("is not one of {}", describe_type(type)));
    case SettingType::Kind::kPlugin:
      // Plugin names are case-insensitive, but paths and file names are not.
      return typed.find_first_of("/.") != std::string_view::npos ? std::string(typed) : word;
    case SettingType::Kind::kText: break;
  }
  return std::string(typed);
}

std::optional<std::string> resolve_alias(const SettingType& type, const std::string& word) {
  for (const std::string& alias : support::split(type.aliases, ' ')) {
    if (alias.starts_with(word + "=")) return alias.substr(word.size() + 1);
  }
  return std::nullopt;
}

}  // namespace

std::string_view bare_value(std::string_view typed) {
  typed = support::trimmed(typed);
  const bool is_quoted =
      typed.size() >= 2 && typed.front() == typed.back() && (typed[0] == '"' || typed[0] == '\'');
  return is_quoted ? support::trimmed(typed.substr(1, typed.size() - 2)) : typed;
}

std::optional<std::string> parse_setting(const SettingType& type, std::string_view typed) {
  typed = bare_value(typed);
  if (const auto meaning = resolve_alias(type, text::lower(typed)))
    return parse_kind(type, *meaning);
  try {
    return parse_kind(type, typed);
  } catch (const std::invalid_argument&) {
    if (const auto meaning = resolve_alias(type, "*")) return parse_kind(type, *meaning);
    throw;
  }
}

std::string describe_aliases(const SettingType& type) {
  std::vector<std::string> phrases;
  for (const std::string& alias : support::split(type.aliases, ' ')) {
    const std::vector<std::string> parts = support::split(alias, '=');
    phrases.push_back(fmt::format("{} as {}", parts[0] == "*" ? "any other word" : parts[0],
                                  parts.size() > 1 ? parts[1] : "unset"));
  }
  if (type.clamps) return " A count outside the range is clamped to it.";
  return phrases.empty() ? "" : fmt::format(" It also accepts {}.", fmt::join(phrases, ", "));
}

std::string describe_type(const SettingType& type) {
  switch (type.kind) {
    case SettingType::Kind::kBoolean: return "boolean";
    case SettingType::Kind::kSize: return "size";
    case SettingType::Kind::kInteger: return fmt::format("{} to {}", type.minimum, type.maximum);
    case SettingType::Kind::kSeconds: return "seconds";
    case SettingType::Kind::kChoice:
      return fmt::to_string(fmt::join(support::split(type.choices, ' '), ", "));
    case SettingType::Kind::kPlugin: return "name";
    case SettingType::Kind::kText: break;
  }
  return "text";
}

}  // namespace isomem::runtime
