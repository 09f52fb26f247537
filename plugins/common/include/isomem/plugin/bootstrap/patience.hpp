// When a wait is reported (NVSHMEM_STALL_SECONDS) and when it is given up (NVSHMEM_TIMEOUT).
#pragma once

#include <isomem/plugin/bootstrap/descriptor.hpp>
#include <isomem/plugin/bootstrap/words.hpp>

#include <array>

namespace isomem::bootstrap {

class Patience {
 public:
  explicit Patience(const isomem_services& services)
      : services_(services),
        stall_seconds_(read("NVSHMEM_STALL_SECONDS", "60")),
        timeout_seconds_(read("NVSHMEM_TIMEOUT", "0")) {}

  // Starts timing a wait. `activity` is the subject of its reports.
  void begin(const char* activity) {
    const Clock::time_point now = Clock::now();
    activity_ = activity;
    looked_at_ = now;
    stall_at_ = stall_seconds_ > 0 ? seconds_after(now, stall_seconds_) : kNever;
    timeout_at_ = timeout_seconds_ > 0 ? seconds_after(now, timeout_seconds_) : kNever;
    if (stall_at_ >= timeout_at_) stall_at_ = kNever;
  }

  Clock::time_point deadline() {
    skip_own_stop();
    return std::min(stall_at_, timeout_at_);
  }

  // Sleep no later than this: a longer gap is taken for a stop of this process.
  Clock::time_point next_look() {
    const Clock::time_point due = deadline();
    return std::min(due, looked_at_ + kLongestGap / 4);
  }

  // Each is true once in a wait.
  bool has_stalled() { return passed(stall_at_); }
  bool has_run_out() { return passed(timeout_at_); }

  void warn(const std::string& whom) const {
    const std::string text = waited(stall_seconds_) + whom + "; still waiting";
    services_.log(services_.context, ISOMEM_LOG_WARN, "bootstrap", text.c_str());
  }

  // Goes on with those who are waited for.
  std::string timeout_text() const { return "NVSHMEM_TIMEOUT: " + waited(timeout_seconds_); }

  // Warns or throws if it is time to. `whom()` says who is waited for.
  template <class Whom>
  void check(Whom&& whom) {
    if (has_stalled()) warn(whom());
    if (has_run_out()) throw support::Error(ISOMEM_ERROR_TIMED_OUT, timeout_text() + whom());
  }

 private:
  static constexpr std::chrono::milliseconds kLongestGap{1000};

  // Time for which this process was stopped does not count against the others.
  void skip_own_stop() {
    const Clock::time_point now = Clock::now();
    const Clock::duration gap = now - std::exchange(looked_at_, now);
    for (Clock::time_point* moment : {&stall_at_, &timeout_at_}) {
      if (gap > kLongestGap && *moment != kNever) *moment += gap - kLongestGap / 4;
    }
  }

  double read(const char* name, const char* if_unset) const {
    const std::string text = support::text_setting(services_, name, if_unset);
    const std::optional<double> seconds = support::parse_number<double>(text);
    if (seconds && *seconds >= 0) return *seconds;
    throw support::Error(ISOMEM_ERROR_INVALID_VALUE,
                         std::string(name) + "=" + text + " is not a number of seconds");
  }

  bool passed(Clock::time_point& moment) {
    skip_own_stop();
    if (looked_at_ < moment) return false;
    moment = kNever;
    return true;
  }

  std::string waited(double seconds) const {
    std::array<char, 32> number{};
    std::snprintf(number.data(), number.size(), "%g", seconds);
    return std::string(activity_) + " has waited " + number.data() + " s for ";
  }

  const isomem_services& services_;
  double stall_seconds_;
  double timeout_seconds_;
  const char* activity_ = "";
  Clock::time_point looked_at_;
  Clock::time_point stall_at_ = kNever;
  Clock::time_point timeout_at_ = kNever;
};

inline constexpr const char* kOpening = "init";
inline constexpr const char* kGathering = "a bootstrap exchange";

}  // namespace isomem::bootstrap
