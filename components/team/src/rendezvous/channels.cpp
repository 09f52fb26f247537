#include "rendezvous/channels.hpp"

#include <cstring>
#include <isomem/core/rma/rma.hpp>
#include <isomem/support/fail.hpp>

namespace isomem::team {

Channels::Channels(const TeamMemory& host, int32_t slot, const isomem_state& state)
    : host_(host),
      slot_(slot),
      state_(state),
      base_(host.scratch_of(slot, state.my_pe)),
      channel_bytes_(host.slot_bytes() / kCount) {
  for (int32_t index = 0; index < kCount; ++index) {
    host.write(channel(index).announcements, nullptr, words_bytes());
  }
}

Channels::Channel Channels::channel(int32_t index) const {
  char* const start = base_ + index * channel_bytes_;
  return {reinterpret_cast<uint64_t*>(start), reinterpret_cast<uint64_t*>(start + words_bytes()),
          start + 2 * words_bytes()};
}

int32_t Channels::acquire() {
  const std::lock_guard lock(mutex_);
  for (int32_t index = 0; index < kCount; ++index) {
    if (taken_[index]) continue;
    for (int32_t pe = 0; pe < state_.n_pes; ++pe) {
      core::store_release(channel(index).flags + pe, uint64_t{0});
    }
    taken_.set(index);
    return index;
  }
  support::fail(ISOMEM_ERROR_NOT_SUPPORTED,
                "at most {} threads of a PE can make teams from unique ids at the same time",
                kCount);
}

void Channels::release(int32_t index) {
  const std::lock_guard lock(mutex_);
  taken_.reset(index);
}

char* Channels::mapped_copy(int32_t pe, void* own) const {
  char* const base = host_.scratch_of(slot_, pe);
  return base != nullptr ? base + (static_cast<char*>(own) - base_) : nullptr;
}

void Channels::put(int32_t pe, char* to, const void* from, size_t bytes) const {
  if (bytes == 0) return;
  if (char* const copy = mapped_copy(pe, to)) {
    std::memcpy(copy, from, bytes);
  } else {
    core::submit({state_, ""},
                 core::transfer_request(ISOMEM_REQUEST_PUT, true, pe, to, from, bytes));
  }
}

void Channels::signal(int32_t pe, uint64_t* word, uint64_t value) const {
  if (char* const copy = mapped_copy(pe, word)) {
    core::store_release(reinterpret_cast<uint64_t*>(copy), value);
  } else {
    core::submit({state_, ""}, core::signal_request({word, value, core::kSignalSet}, pe, true));
  }
}

void Channels::quiet() const { core::quiet({state_, ""}); }

}  // namespace isomem::team
