// Stall reports where the launcher can be asked about one PE at a time.
#pragma once

#include <isomem/plugin/bootstrap/patience.hpp>

namespace isomem::bootstrap {

// Warns or throws if it is time to. The lowest PE that has come gives the job's one warning.
template <class Predicate>
void check_attendance(Patience& patience, int32_t rank, int32_t count, Predicate&& has_come) {
  const auto whom = [&] {
    const std::string pes =
        name_pes(count, [&](int32_t pe) { return pe != rank && !has_come(pe); });
    return pes.empty() ? "the launcher" : never_came(pes);
  };
  if (patience.has_stalled()) {
    int32_t lowest = 0;
    while (lowest < rank && !has_come(lowest)) ++lowest;
    if (lowest == rank) patience.warn(whom());
  }
  if (patience.has_run_out()) {
    throw support::Error(ISOMEM_ERROR_TIMED_OUT, patience.timeout_text() + whom());
  }
}

}  // namespace isomem::bootstrap
