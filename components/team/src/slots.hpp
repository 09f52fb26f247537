// Which scratch slots, and so which handles, this PE's user teams have, and how many it may have.
#pragma once

#include <cstdint>
#include <mutex>
#include <vector>

namespace isomem::team {

class Slots {
 public:
  static constexpr int32_t kNone = -1;

  // One team's share of the quota, and the slot that it has or proposes. Both go back with it.
  class Claim {
   public:
    explicit Claim(Slots& slots);
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();

    bool within_quota() const { return within_quota_; }
    int32_t slot() const { return slot_; }

    // Holds the first free slot from `lowest` on, or kNone, in place of the one held. Returns
    // whether it passed over one that another thread is proposing.
    bool propose(int32_t lowest);
    void settle();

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
  uint32_t claims_ = 0;
};

}  // namespace isomem::team
