#include "sizes.hpp"

#include <algorithm>
#include <charconv>
#include <set>
#include <stdexcept>

namespace isomem::bench {
namespace {

constexpr std::string_view kUnitLetters = "KMG";
constexpr size_t kMaxBytes = size_t{64} << 30;
constexpr size_t kMaxUsualSpan = 64 << 20;

size_t parse_size(std::string_view text) {
  const auto refuse = [text](const char* why) {
    return std::invalid_argument("--sizes: '" + std::string(text) + "' " + why);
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

// About where a call by that form starts to take a millisecond.
size_t most_usual_bytes(Form form) {
  switch (form) {
    case Form::kThread: return 16 << 10;
    case Form::kWarp: return 256 << 10;
    case Form::kBlock: return 4 << 20;
    default: return 16 << 20;
  }
}

}  // namespace

Sizes parse_sizes(std::string_view text) {
  const size_t colon = text.find(':');
  if (colon == std::string_view::npos) return {parse_size(text)};
  const size_t least = parse_size(text.substr(0, colon));
  const size_t most = parse_size(text.substr(colon + 1));
  if (least <= most) return sizes_between(least, most);
  throw std::invalid_argument("--sizes: '" + std::string(text) + "' ends before it starts");
}

Sizes sizes_between(size_t least, size_t most) {
  std::set<size_t> sizes{least, most};
  for (size_t power = 1; power <= most + 1; power *= 2) {
    for (const size_t size : {power - 1, power, power + 16, power + power / 2 + 4}) {
      const bool is_apart = size == power || power >= 32;
      if (is_apart && least < size && size < most) sizes.insert(size);
    }
  }
  return {sizes.begin(), sizes.end()};
}

Sizes sizes_for(const Operation& operation, Form form, const Sizes& chosen, unsigned blocks,
                int pes) {
  const size_t element = operation.element_bytes();
  if (!operation.is_swept()) return {element};
  std::set<size_t> sizes;
  for (const size_t size : chosen.empty() ? sizes_between(4, most_usual_bytes(form)) : chosen) {
    if (chosen.empty() && Point{operation, form, size, blocks}.span(pes) > kMaxUsualSpan) break;
    sizes.insert(std::max(size / element * element, element));
  }
  return {sizes.begin(), sizes.end()};
}

std::string size_text(size_t bytes) {
  size_t power = 0;
  for (; bytes != 0 && bytes % 1024 == 0 && power < kUnitLetters.size(); ++power) bytes /= 1024;
  return std::to_string(bytes).append(power == 0 ? "" : kUnitLetters.substr(power - 1, 1));
}

}  // namespace isomem::bench
