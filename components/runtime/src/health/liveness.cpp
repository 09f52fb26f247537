#include "health/liveness.hpp"

#include <isomem/support/pe_names.hpp>

namespace isomem::runtime {

using namespace std::chrono_literals;

bool Roll::record_leaving(int32_t pe, int status, Clock::time_point now) {
  if (!is_present(pe)) return false;
  suspicions_.erase(pe);
  const std::string text = support::pe_name(pe) + " has exited with status " +
                           std::to_string(status) + " without finalize";
  if (status != 0) suspicions_.emplace(pe, Suspicion{{pe, text}, now + 2s});
  absent_.emplace(pe, Absence{now, text});
  return true;
}

bool Roll::record_failure(const Failure& failure) {
  suspicions_.erase(failure.pe);
  Absence& absence = absent_[failure.pe];
  if (absence.failed) return false;
  absence.text = failure.text;
  absence.failed = true;
  return true;
}

void Roll::suspect(const Failure& failure, Clock::time_point now) {
  if (is_present(failure.pe)) suspicions_.try_emplace(failure.pe, Suspicion{failure, now + 500ms});
}

std::vector<Failure> Roll::suspicions_due(Clock::time_point now) {
  std::vector<Failure> due;
  std::erase_if(suspicions_, [&](const auto& entry) {
    if (entry.second.due <= now) due.push_back(entry.second.failure);
    return entry.second.due <= now;
  });
  return due;
}

std::optional<Failure> Roll::needed(int32_t pe, const std::string& how,
                                    Clock::time_point now) const {
  constexpr auto kLastWordsUnderWay = 1s;
  const auto absence = absent_.find(pe);
  if (absence == absent_.end() || now - absence->second.since < kLastWordsUnderWay) {
    return std::nullopt;
  }
  return Failure{pe, absence->second.text + ", but " + how};
}

std::optional<Failure> Roll::needs_absent_pe(const Wait& wait) const {
  const std::string how = support::pe_name(me_) + " still needs it in " + wait.call();
  if (wait.awaited_pe() >= 0) return needed(wait.awaited_pe(), how, wait.seen);
  for (const int32_t member : wait.members) {
    if (!is_present(member)) return needed(member, how, wait.seen);
  }
  return std::nullopt;
}

std::optional<Failure> Roll::needs_everyone(const std::string& call, Clock::time_point now) const {
  if (absent_.empty()) return std::nullopt;
  return needed(absent_.begin()->first, support::pe_name(me_) + " still needs it in " + call, now);
}

Clock::duration Roll::common_time(const Periods& periods, Clock::time_point now) const {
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

std::optional<Failure> Roll::record_stuck(int32_t pe, Clock::duration waited,
                                          Clock::time_point now) {
  stuck_[pe] = {now - waited, now};
  if (common_time(stuck_, now) < 2s) return std::nullopt;
  return needed(absent_.begin()->first, "every PE that remains is waiting", now);
}

Clock::duration Roll::record_waiting(int32_t pe, Clock::duration waited, Clock::time_point now) {
  Period& known = waiting_[pe];
  // Of a PE's several waits, the longest counts.
  if (now - waited < known.from || now - known.to > 900ms) known = {now - waited, now};
  return common_time(waiting_, now);
}

std::string Roll::describe_standstill() const {
  return absent_.begin()->second.text + ", and every PE that remains is waiting";
}

int32_t Roll::first_present(int32_t pe) const {
  for (int32_t step = 0; step < count_; ++step) {
    if (is_present((pe + step) % count_)) return (pe + step) % count_;
  }
  return me_;
}

std::vector<int32_t> Roll::failed_pes() const {
  std::vector<int32_t> pes;
  for (const auto& [pe, absence] : absent_) {
    if (absence.failed) pes.push_back(pe);
  }
  return pes;
}

std::string Roll::fate(int32_t pe) const {
  const std::string& text = absent_.at(pe).text;
  const std::string name = support::pe_name(pe) + ' ';
  return text.starts_with(name) ? text.substr(name.size()) : text;
}

}  // namespace isomem::runtime
