// One-sided messages through host scratch, for PEs that share no team yet. No atomics are needed:
// each word has one writer.
#pragma once

#include <bitset>
#include <mutex>

#include "team_memory.hpp"

namespace isomem::team {

class Mailboxes {
 public:
  // A PE takes one desk for each meeting that it is in, so this many threads can meet at once.
  static constexpr int32_t kDesks = 4;

  // Addresses are of this PE's copy. `notices` and `flags` have a word for each sender.
  struct Desk {
    uint64_t* notices;
    uint64_t* flags;
    char* data;
  };

  // The slot's scratch must be shared by the whole job. Nobody may write to it before this returns.
  Mailboxes(const Side& host, int32_t slot, const isomem_state& state);

  const isomem_state& state() const { return state_; }
  Desk desk(int32_t index) const;
  size_t data_bytes() const { return desk_bytes_ - 2 * words_bytes(); }

  // Returns a desk whose flags are zero.
  int32_t take_desk();
  void give_back(int32_t index);

  void put(int32_t pe, char* to, const void* from, size_t bytes) const;
  // Lands after all that was sent to `pe` before it.
  void signal(int32_t pe, uint64_t* word, uint64_t value) const;
  void quiet() const;

 private:
  size_t words_bytes() const { return state_.n_pes * sizeof(uint64_t); }
  char* mapped_copy(int32_t pe, void* own) const;

  const Side& host_;
  int32_t slot_;
  const isomem_state& state_;
  char* base_;
  size_t desk_bytes_;
  std::mutex mutex_;
  std::bitset<kDesks> taken_;
};

}  // namespace isomem::team
