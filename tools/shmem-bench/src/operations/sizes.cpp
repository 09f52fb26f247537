#include "operations/sizes.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <charconv>
#include <set>
#include <stdexcept>

namespace isomem::bench {
namespace {

constexpr std::string_view kUnitLetters = "KMG";
constexpr size_t kMaxBytes = size_t{64} << 30;
constexpr size_t kMaxDefaultBufferBytes = 64 << 20;

size_t parse_size(std::string_view text) {
  const auto refuse = [text](const char* why) {
    return std::invalid_argument(fmt::format("--sizes: '{}' {}", text, why));
  };
  size_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  std::string unit(end, text.data() + text.size());
  for (char& letter : unit)
    letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  const size_t power = unit.empty() ? 0 : kUnitLetters.find(unit[0]) + 1;
  if (power != 0) unit.erase(0, 1);
  const bool is_known_unit = unit.empty() || unit == "B" || (power != 0 && unit == "IB");
  if (error == std::errc::invalid_argument || !is_known_unit) {
    throw refuse("is not a size; give a whole number of bytes, or of K, M or G");
  }
  if (number == 0 || number > kMaxBytes >> 10 * power) throw refuse("is not from 1 to 64G");
  return number << 10 * power;
}

// The default sweep ends at about the size at which one call takes a millisecond.
size_t largest_default_size(Form form) {
  switch (form) {
    case Form::kThread: return 16 << 10;
    case Form::kWarp: return 256 << 10;
    case Form::kBlock: return 4 << 20;
    default: return 16 << 20;
  }
}

// Both ends of a range, and four sizes for each doubling between them. The library changes its
// method at powers of two, so these are the power, 1 byte less, 16 bytes more, and an odd number of
// floats half way to the next power.
Sizes sizes_between(size_t first, size_t last) {
  std::set<size_t> sizes{first, last};
  for (size_t power = 1; power <= last + 1; power *= 2) {
    for (const size_t size : {power - 1, power, power + 16, power + power / 2 + 4}) {
      const bool is_apart = size == power || power >= 32;
      if (is_apart && first < size && size < last) sizes.insert(size);
    }
  }
  return {sizes.begin(), sizes.end()};
}

}  // namespace

Sizes parse_sizes(std::string_view text) {
  const size_t colon = text.find(':');
  if (colon == std::string_view::npos) return {parse_size(text)};
  const size_t first = parse_size(text.substr(0, colon));
  const size_t last = parse_size(text.substr(colon + 1));
  if (first <= last) return sizes_between(first, last);
  throw std::invalid_argument(fmt::format("--sizes: '{}' ends before it starts", text));
}

Sizes sizes_for(const Operation& operation, Form form, const Sizes& chosen, unsigned blocks,
                int pes) {
  const size_t element = operation.element_bytes();
  if (!operation.has_many_sizes()) return {element};
  std::set<size_t> sizes;
  for (const size_t size : chosen.empty() ? sizes_between(4, largest_default_size(form)) : chosen) {
    if (chosen.empty() &&
        Point{operation, form, size, blocks}.buffer_bytes(pes) > kMaxDefaultBufferBytes)
      break;
    sizes.insert(std::max(size / element * element, element));
  }
  return {sizes.begin(), sizes.end()};
}

std::string size_text(size_t bytes) {
  size_t power = 0;
  for (; bytes != 0 && bytes % 1024 == 0 && power < kUnitLetters.size(); ++power) bytes /= 1024;
  return fmt::format("{}{}", bytes, power == 0 ? "" : kUnitLetters.substr(power - 1, 1));
}

}  // namespace isomem::bench
