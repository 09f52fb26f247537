// FLUSH for one peer, where a PUT completes on delivery and in any order.
#pragma once

#include <cstdint>
#include <deque>

#include <isomem/plugin/transport/outcomes.hpp>

namespace isomem::libfabric {

class Flushes {
 public:
  // Gives the number to pass to put_ended.
  uint64_t put_started() {
    ++rounds_.back().puts;
    return first_ + rounds_.size() - 1;
  }

  void put_ended(uint64_t round, plugin::Outcomes& outcomes) {
    --rounds_[round - first_].puts;
    release(outcomes);
  }

  void add(uint64_t cookie, plugin::Outcomes& outcomes) {
    rounds_.back().cookie = cookie;
    rounds_.emplace_back();
    release(outcomes);
  }

 private:
  // The PUTs between two flushes. The last round has no flush yet.
  struct Round {
    uint64_t puts = 0;
    uint64_t cookie = 0;
  };

  void release(plugin::Outcomes& outcomes) {
    for (; rounds_.size() > 1 && rounds_.front().puts == 0; ++first_) {
      outcomes.complete(rounds_.front().cookie);
      rounds_.pop_front();
    }
  }

  std::deque<Round> rounds_{1};
  uint64_t first_ = 0;
};

}  // namespace isomem::libfabric
