#include "slots.hpp"

namespace isomem::team {

Slots::Reservation::Reservation(Slots& slots) : slots_(slots) {
  const std::lock_guard lock(slots_.mutex_);
  within_quota_ = slots_.reservations_ < slots_.quota_;
  if (within_quota_) ++slots_.reservations_;
}

Slots::Reservation::~Reservation() {
  const std::lock_guard lock(slots_.mutex_);
  if (slot_ != kNone) slots_.states_[slot_] = State::kFree;
  if (within_quota_) --slots_.reservations_;
}

bool Slots::Reservation::propose(int32_t lowest) {
  const std::lock_guard lock(slots_.mutex_);
  std::vector<State>& states = slots_.states_;
  if (slot_ != kNone) states[slot_] = State::kFree;
  slot_ = kNone;
  bool contended = false;
  for (int32_t slot = lowest; slot < static_cast<int32_t>(states.size()); ++slot) {
    if (states[slot] == State::kFree) {
      states[slot] = State::kProposed;
      slot_ = slot;
      break;
    }
    contended = contended || states[slot] == State::kProposed;
  }
  return contended;
}

void Slots::Reservation::commit() {
  const std::lock_guard lock(slots_.mutex_);
  slots_.states_[slot_] = State::kTaken;
}

}  // namespace isomem::team
