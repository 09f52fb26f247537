// One-sided messages through host scratch, between PEs that share no team yet. Each word has a
// single writer, so no atomics are needed.
#pragma once

#include <bitset>
#include <mutex>

#include "team_memory.hpp"

namespace isomem::team {

class Channels {
 public:
  // Each rendezvous holds one channel, so this many threads of a PE can be in one at once.
  static constexpr int32_t kCount = 4;

  // These point into this PE's scratch. `announcements` and `flags` have one word for each sender.
  struct Channel {
    uint64_t* announcements;
    uint64_t* flags;
    char* data;
  };

  // All PEs must have committed the slot. No peer may write to it before this returns.
  Channels(const TeamMemory& host, int32_t slot, const isomem_state& state);

  const isomem_state& state() const { return state_; }
  Channel channel(int32_t index) const;
  size_t data_bytes() const { return channel_bytes_ - 2 * words_bytes(); }

  // Returns the index of a free channel, whose flags it has zeroed.
  int32_t acquire();
  void release(int32_t index);

  void put(int32_t pe, char* to, const void* from, size_t bytes) const;
  // The signal is ordered after all earlier puts to `pe`.
  void signal(int32_t pe, uint64_t* word, uint64_t value) const;
  void quiet() const;

 private:
  size_t words_bytes() const { return state_.n_pes * sizeof(uint64_t); }
  char* mapped_copy(int32_t pe, void* own) const;

  const TeamMemory& host_;
  int32_t slot_;
  const isomem_state& state_;
  char* base_;
  size_t channel_bytes_;
  std::mutex mutex_;
  std::bitset<kCount> taken_;
};

}  // namespace isomem::team
