// The bytes that wait to go to one peer. Headers and small payloads are copied side by side, so
// that one system call sends many; large payloads are sent from where they lie.
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <vector>

#include <isomem/plugin/transport/outcomes.hpp>
#include "frame.hpp"
#include "regions.hpp"

namespace isomem::tcp {

using Piece = std::span<const char>;

class Outbox {
 public:
  explicit Outbox(plugin::Outcomes& outcomes) : outcomes_(outcomes) {}

  // `cookie` completes as soon as the payload's memory is no longer needed.
  void push(const Frame& frame, const char* payload = nullptr,
            std::optional<uint64_t> cookie = std::nullopt);

  // Fills `pieces` with what comes next, and gives the part that it filled.
  std::span<const Piece> peek(std::span<Piece> pieces) const;
  void consume(size_t bytes);

  bool empty() const { return head_ == tail_ && loans_.empty(); }
  bool crowded() const { return tail_ - head_ >= kCrowdedBytes || loans_.size() >= kCrowdedLoans; }
  uint64_t bytes_pushed() const { return pushed_; }
  uint64_t bytes_consumed() const { return consumed_; }
  // Whether an answer that is still to be sent lies in memory that is no longer registered.
  bool answers_from_outside(Regions& regions) const;

 private:
  static constexpr size_t kLargestCopy = 2048;
  static constexpr size_t kCrowdedBytes = 128 << 10;
  static constexpr size_t kCrowdedLoans = 256;

  struct Loan {
    size_t position;  // It goes before this byte of `copies_`.
    Piece rest;
    std::optional<uint64_t> cookie;
  };

  char* extend(size_t bytes);

  plugin::Outcomes& outcomes_;
  std::vector<char> copies_;
  size_t head_ = 0;
  size_t tail_ = 0;
  std::deque<Loan> loans_;
  uint64_t pushed_ = 0;
  uint64_t consumed_ = 0;
};

}  // namespace isomem::tcp
