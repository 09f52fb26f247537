// Tracks which scratch slots this PE's user teams occupy. A team's handle is its slot's number.
#pragma once

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <vector>

namespace isomem::team {

class Slots {
 public:
  static constexpr int32_t kNone = -1;

  // Holds one unit of the team quota and at most one slot, until it is destroyed.
  class Reservation {
   public:
    explicit Reservation(Slots& slots) : slots_(slots) {
      const std::lock_guard lock(slots_.mutex_);
      within_quota_ = slots_.reservations_ < slots_.quota_;
      if (within_quota_) ++slots_.reservations_;
    }
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;
    ~Reservation() {
      const std::lock_guard lock(slots_.mutex_);
      if (slot_ != kNone) slots_.states_[slot_] = State::kFree;
      if (within_quota_) --slots_.reservations_;
    }

    bool within_quota() const { return within_quota_; }
    int32_t slot() const { return slot_; }

    // Swaps the held slot for the first free one from `lowest` on, or for kNone. Returns whether it
    // skipped a slot that another thread is proposing.
    bool propose(int32_t lowest) {
      const std::lock_guard lock(slots_.mutex_);
      std::vector<State>& states = slots_.states_;
      if (slot_ != kNone) states[slot_] = State::kFree;
      const auto first = states.begin() + std::min<ptrdiff_t>(lowest, std::ssize(states));
      const auto found = std::find(first, states.end(), State::kFree);
      slot_ = found != states.end() ? static_cast<int32_t>(found - states.begin()) : kNone;
      if (slot_ != kNone) states[slot_] = State::kProposed;
      return std::find(first, found, State::kProposed) != found;
    }

    void commit() {
      const std::lock_guard lock(slots_.mutex_);
      slots_.states_[slot_] = State::kTaken;
    }

   private:
    Slots& slots_;
    bool within_quota_;
    int32_t slot_ = kNone;
  };

  Slots(uint32_t capacity, uint32_t quota) : states_(capacity), quota_(quota) {}

  uint32_t quota() const { return quota_; }

 private:
  enum class State : uint8_t { kFree, kProposed, kTaken };

  std::mutex mutex_;
  std::vector<State> states_;
  uint32_t quota_;
  uint32_t reservations_ = 0;
};

}  // namespace isomem::team
