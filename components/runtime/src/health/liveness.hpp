// Which PEs are still there. Time comes in as an argument.
#pragma once

#include <map>
#include <optional>

#include "health/stalls/waits.hpp"

namespace isomem::runtime {

struct Failure {
  int32_t pe;
  std::string text;  // A sentence that begins with the PE's name.
};

class Roll {
 public:
  Roll(int32_t me, int32_t count) : me_(me), count_(count) {}

  // Both say whether it is news. Leaving with a status other than zero makes a suspect: all PEs may
  // be about to do the same.
  bool record_leaving(int32_t pe, int status, Clock::time_point now);
  bool record_failure(const Failure& failure);

  // A failure, unless word comes in time that the PE has left.
  void suspect(const Failure& failure, Clock::time_point now);
  std::vector<Failure> suspicions_due(Clock::time_point now);
  bool has_suspects() const { return !suspicions_.empty(); }

  // The failure that `wait` amounts to, if it is for a PE that is gone.
  std::optional<Failure> needs_absent_pe(const Wait& wait) const;
  // Likewise if a wait for all PEs goes on at `now`.
  std::optional<Failure> needs_everyone(const std::string& call, Clock::time_point now) const;
  // Notes that `pe` has been in one wait for so long, which only another PE can end. With all who
  // remain in such waits at once, those who left were needed.
  std::optional<Failure> record_stuck(int32_t pe, Clock::duration waited, Clock::time_point now);
  // The same for any wait. Gives how long all who remain have been waiting since the last left.
  Clock::duration record_waiting(int32_t pe, Clock::duration waited, Clock::time_point now);
  // "PE 2 has exited ..., and every PE that remains is waiting"
  std::string describe_standstill() const;

  bool is_present(int32_t pe) const { return !absent_.contains(pe); }
  bool is_complete() const { return absent_.empty(); }
  // The first PE present from `pe` on, going round; this one if there is no other.
  int32_t first_present(int32_t pe) const;
  std::vector<int32_t> failed_pes() const;
  // What became of a PE that is not present.
  std::string fate(int32_t pe) const;

 private:
  struct Absence {
    Clock::time_point since;
    std::string text;
    bool failed = false;
  };
  struct Suspicion {
    Failure failure;
    Clock::time_point due;
  };
  struct Period {
    Clock::time_point from;
    Clock::time_point to;
  };

  using Periods = std::map<int32_t, Period>;

  Clock::duration common_time(const Periods& periods, Clock::time_point now) const;
  std::optional<Failure> needed(int32_t pe, const std::string& how, Clock::time_point now) const;

  int32_t me_;
  int32_t count_;
  std::map<int32_t, Absence> absent_;
  std::map<int32_t, Suspicion> suspicions_;
  Periods stuck_;
  Periods waiting_;
};

}  // namespace isomem::runtime
