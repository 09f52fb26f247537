// How messages name PEs.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace isomem::support {

inline std::string pe_name(int64_t pe) { return "PE " + std::to_string(pe); }

// "PE 1, PE 4 and PE 6". Of a long list, the first few and a count.
inline std::string pe_names(const std::vector<int32_t>& pes) {
  constexpr size_t kMaxNamed = 16;
  std::string text;
  for (size_t index = 0; index < pes.size(); ++index) {
    if (index == kMaxNamed) return text + " and " + std::to_string(pes.size() - index) + " more";
    if (index > 0) text += index + 1 == pes.size() ? " and " : ", ";
    text += pe_name(pes[index]);
  }
  return text;
}

}  // namespace isomem::support
