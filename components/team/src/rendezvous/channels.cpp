#include "rendezvous/channels.hpp"

#include <cstring>
#include <isomem/core/rma/rma.hpp>

namespace isomem::team {

Mailboxes::Mailboxes(const Side& host, int32_t slot, const isomem_state& state)
    : host_(host),
      slot_(slot),
      state_(state),
      base_(host.scratch_of(slot, state.my_pe)),
      desk_bytes_(host.slot_bytes() / kDesks) {
  for (int32_t index = 0; index < kDesks; ++index) {
    host.write(desk(index).notices, nullptr, words_bytes());
  }
}

Mailboxes::Desk Mailboxes::desk(int32_t index) const {
  char* const start = base_ + index * desk_bytes_;
  return {reinterpret_cast<uint64_t*>(start), reinterpret_cast<uint64_t*>(start + words_bytes()),
          start + 2 * words_bytes()};
}

int32_t Mailboxes::take_desk() {
  const std::lock_guard lock(mutex_);
  for (int32_t index = 0; index < kDesks; ++index) {
    if (taken_[index]) continue;
    for (int32_t pe = 0; pe < state_.n_pes; ++pe) {
      core::store_release(desk(index).flags + pe, uint64_t{0});
    }
    taken_.set(index);
    return index;
  }
  throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED,
                       "at most " + std::to_string(kDesks) +
                           " threads of a PE can make teams from unique ids at the same time");
}

void Mailboxes::give_back(int32_t index) {
  const std::lock_guard lock(mutex_);
  taken_.reset(index);
}

char* Mailboxes::mapped_copy(int32_t pe, void* own) const {
  char* const base = host_.scratch_of(slot_, pe);
  return base != nullptr ? base + (static_cast<char*>(own) - base_) : nullptr;
}

void Mailboxes::put(int32_t pe, char* to, const void* from, size_t bytes) const {
  if (bytes == 0) return;
  if (char* const copy = mapped_copy(pe, to)) {
    std::memcpy(copy, from, bytes);
  } else {
    core::submit({state_, ""},
                 core::transfer_request(ISOMEM_REQUEST_PUT, true, pe, to, from, bytes));
  }
}

void Mailboxes::signal(int32_t pe, uint64_t* word, uint64_t value) const {
  if (char* const copy = mapped_copy(pe, word)) {
    core::store_release(reinterpret_cast<uint64_t*>(copy), value);
  } else {
    core::submit({state_, ""}, core::signal_request({word, value, core::kSignalSet}, pe, true));
  }
}

void Mailboxes::quiet() const { core::quiet({state_, ""}); }

}  // namespace isomem::team
