// How messages name PEs.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <vector>

namespace isomem::support {

inline std::string pe_name(int64_t pe) { return fmt::format("PE {}", pe); }

// "PE 1, PE 4 and PE 6". A long list is cut short, and ends with the number of PEs left out.
inline std::string pe_names(const std::vector<int32_t>& pes) {
  constexpr size_t kMaxNamed = 16;
  std::string text;
  for (size_t index = 0; index < pes.size(); ++index) {
    if (index == kMaxNamed) return fmt::format("{} and {} more", text, pes.size() - index);
    if (index > 0) text += index + 1 == pes.size() ? " and " : ", ";
    text += pe_name(pes[index]);
  }
  return text;
}

// The same for those of the PEs 0 to `count` - 1 for which `is_chosen(pe)` holds.
template <class Predicate>
std::string pe_names_where(int32_t count, Predicate&& is_chosen) {
  std::vector<int32_t> pes;
  for (int32_t pe = 0; pe < count; ++pe) {
    if (is_chosen(pe)) pes.push_back(pe);
  }
  return pe_names(pes);
}

}  // namespace isomem::support
