#include "health/liveness.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace isomem::runtime {

using namespace std::chrono_literals;

void Liveness::record_leaving(int32_t pe, int status, Clock::time_point now) {
  if (!is_present(pe)) return;
  suspicions_.erase(pe);
  const std::string text =
      fmt::format("PE {} has exited with status {} without finalize", pe, status);
  if (status != 0) suspicions_.emplace(pe, Suspicion{{pe, text}, now + 2s});
  absent_.emplace(pe, Absence{now, text});
}

bool Liveness::record_failure(const Failure& failure) {
  suspicions_.erase(failure.pe);
  Absence& absence = absent_[failure.pe];
  if (absence.failed) return false;
  absence.text = failure.text;
  absence.failed = true;
  return true;
}

void Liveness::suspect(const Failure& failure, Clock::time_point now) {
  if (is_present(failure.pe)) suspicions_.try_emplace(failure.pe, Suspicion{failure, now + 500ms});
}

std::vector<Failure> Liveness::suspicions_due(Clock::time_point now) {
  std::vector<Failure> due;
  std::erase_if(suspicions_, [&](const auto& entry) {
    if (entry.second.due <= now) due.push_back(entry.second.failure);
    return entry.second.due <= now;
  });
  return due;
}

std::optional<Failure> Liveness::needed(int32_t pe, const std::string& how,
                                        Clock::time_point now) const {
  constexpr auto kDeliveryTime = 1s;  // The PE's last writes may still be in flight.
  const auto absence = absent_.find(pe);
  if (absence == absent_.end() || now - absence->second.since < kDeliveryTime) {
    return std::nullopt;
  }
  return Failure{pe, fmt::format("{}, but {}", absence->second.text, how)};
}

std::optional<Failure> Liveness::needs_absent_pe(const Wait& wait) const {
  const std::string how = fmt::format("PE {} still needs it in {}", me_, wait.call());
  if (wait.awaited_pe() >= 0) return needed(wait.awaited_pe(), how, wait.seen);
  for (const int32_t member : wait.members) {
    if (!is_present(member)) return needed(member, how, wait.seen);
  }
  return std::nullopt;
}

std::optional<Failure> Liveness::needs_all_pes(const std::string& call,
                                               Clock::time_point now) const {
  if (absent_.empty()) return std::nullopt;
  return needed(absent_.begin()->first, fmt::format("PE {} still needs it in {}", me_, call), now);
}

Clock::duration Liveness::common_time(const Periods& periods, Clock::time_point now) const {
  if (absent_.empty()) return {};
  Period common{Clock::time_point::min(), now};
  for (int32_t pe = 0; pe < count_; ++pe) {
    if (!is_present(pe)) {
      common.from = std::max(common.from, absent_.at(pe).since);
    } else if (const auto own = periods.find(pe); own != periods.end()) {
      common = {std::max(common.from, own->second.from), std::min(common.to, own->second.to)};
    } else {
      return {};
    }
  }
  return common.to - common.from;
}

std::optional<Failure> Liveness::record_blocked(int32_t pe, Clock::duration waited,
                                                Clock::time_point now) {
  blocked_[pe] = {now - waited, now};
  if (common_time(blocked_, now) < 2s) return std::nullopt;
  return needed(absent_.begin()->first, "every PE that remains is waiting", now);
}

Clock::duration Liveness::record_waiting(int32_t pe, Clock::duration waited,
                                         Clock::time_point now) {
  Period& known = waiting_[pe];
  // Of a PE's several waits, the longest counts.
  if (now - waited < known.from || now - known.to > 900ms) known = {now - waited, now};
  return common_time(waiting_, now);
}

std::string Liveness::describe_all_waiting() const {
  return fmt::format("{}, and every PE that remains is waiting", absent_.begin()->second.text);
}

int32_t Liveness::first_present(int32_t pe) const {
  for (int32_t step = 0; step < count_; ++step) {
    if (is_present((pe + step) % count_)) return (pe + step) % count_;
  }
  return me_;
}

std::vector<int32_t> Liveness::failed_pes() const {
  std::vector<int32_t> pes;
  for (const auto& [pe, absence] : absent_) {
    if (absence.failed) pes.push_back(pe);
  }
  return pes;
}

std::string Liveness::describe_absence(int32_t pe) const {
  const std::string& text = absent_.at(pe).text;
  const std::string name = fmt::format("PE {} ", pe);
  return text.starts_with(name) ? text.substr(name.size()) : text;
}

}  // namespace isomem::runtime
