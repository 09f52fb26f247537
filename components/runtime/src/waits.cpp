#include "waits.hpp"

#include <algorithm>
#include <isomem/core/describe.hpp>

#include "host.hpp"

namespace isomem::runtime {

Wait::Wait(const isomem_report& report, bool in_kernel, const isomem_state* host)
    : report(report),
      in_kernel(in_kernel),
      key(fingerprint(call() + ' ' + std::to_string(report.cause) + ' ' +
                      std::to_string(report.values[0]))) {
  const auto handle = static_cast<uint64_t>(report.values[0]);
  if (report.cause != ISOMEM_CAUSE_WAITING_MEMBER || host == nullptr) return;
  if (handle >= host->team_capacity) return;
  const isomem_team_state& team = host->teams[handle];
  for (int32_t rank = 0; rank < team.size; ++rank) members.push_back(team.members[rank].pe);
}

std::string Wait::call() const { return core::call_name(report); }

int32_t Wait::awaited_pe() const {
  return report.cause == ISOMEM_CAUSE_WAITING_VALUE ? -1 : static_cast<int32_t>(report.values[1]);
}

std::string Wait::describe() const {
  return "in " + call() + (in_kernel ? " in a kernel" : "") + " for " +
         std::to_string(std::chrono::floor<std::chrono::seconds>(waited()).count()) + " s, " +
         core::describe_cause(report);
}

Waits::Entry& Waits::record(const Wait& wait) {
  const auto known =
      std::ranges::find(entries_, wait.key, [](const Entry& entry) { return entry.wait.key; });
  if (known != entries_.end()) {
    const Clock::time_point began = wait.seen - wait.waited();
    if (began > known->wait.seen) return *known = {wait};  // The earlier one has ended.
    known->wait = wait;
    return *known;
  }
  constexpr size_t kMostEntries = 1024;  // Each thread of a kernel may wait on a word of its own.
  if (entries_.size() < kMostEntries) return entries_.emplace_back(Entry{wait});
  entries_.back().wait = wait;
  return entries_.back();
}

std::vector<Waits::Entry>& Waits::current(Clock::time_point now) {
  constexpr std::chrono::milliseconds kLongestSilence{2500};
  std::erase_if(entries_,
                [&](const Entry& entry) { return now - entry.wait.seen > kLongestSilence; });
  std::ranges::sort(entries_, std::greater(),
                    [](const Entry& entry) { return entry.wait.waited(); });
  return entries_;
}

}  // namespace isomem::runtime
