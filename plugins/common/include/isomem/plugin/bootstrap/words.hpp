// The wording that all bootstraps share, and the numbers that launchers pass as text.
#pragma once

#include <charconv>
#include <cstdint>
#include <isomem/support/text.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace isomem::bootstrap {

inline std::string name_pe(int64_t pe) { return "PE " + std::to_string(pe); }

// "PE 2, PE 5", for those of `count` PEs that `chosen` is true of.
template <class Predicate>
std::string name_pes(int32_t count, Predicate&& chosen) {
  constexpr int32_t kMaxNamed = 64;
  std::string names;
  int32_t found = 0;
  for (int32_t pe = 0; pe < count; ++pe) {
    if (chosen(pe) && ++found <= kMaxNamed) names += (found > 1 ? ", " : "") + name_pe(pe);
  }
  if (found > kMaxNamed) names += " and " + std::to_string(found - kMaxNamed) + " more";
  return names;
}

inline std::string never_came(const std::string& pes) { return pes + ", which never came"; }

inline std::string different_calls(int32_t pe) {
  return "the PEs are in different calls: in one bootstrap exchange " + name_pe(pe) +
         " gave a record of another size";
}

inline std::string ended_the_job(int32_t pe, int32_t status) {
  return name_pe(pe) + " ended the job with status " + std::to_string(status);
}

inline std::string went_away(int32_t pe) { return name_pe(pe) + " went away without finalizing"; }

}  // namespace isomem::bootstrap
