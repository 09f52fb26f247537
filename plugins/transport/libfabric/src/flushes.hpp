// Implements FLUSH to one peer by counting PUTs, which complete on delivery but in any order.
#pragma once

#include <cstdint>
#include <deque>

#include <isomem/plugin/transport/outcomes.hpp>

namespace isomem::libfabric {

class Flushes {
 public:
  // Returns the epoch to pass to put_ended.
  uint64_t put_started() {
    ++epochs_.back().puts;
    return first_ + epochs_.size() - 1;
  }

  void put_ended(uint64_t epoch, plugin::Outcomes& outcomes) {
    --epochs_[epoch - first_].puts;
    release(outcomes);
  }

  void add(uint64_t cookie, plugin::Outcomes& outcomes) {
    epochs_.back().cookie = cookie;
    epochs_.emplace_back();
    release(outcomes);
  }

 private:
  // The PUTs between two flushes, and the cookie of the flush that ends them. The last epoch is
  // still open.
  struct Epoch {
    uint64_t puts = 0;
    uint64_t cookie = 0;
  };

  void release(plugin::Outcomes& outcomes) {
    for (; epochs_.size() > 1 && epochs_.front().puts == 0; ++first_) {
      outcomes.complete(epochs_.front().cookie);
      epochs_.pop_front();
    }
  }

  std::deque<Epoch> epochs_{1};
  uint64_t first_ = 0;
};

}  // namespace isomem::libfabric
