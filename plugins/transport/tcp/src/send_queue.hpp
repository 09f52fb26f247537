// The bytes that are waiting to be sent to one peer. Headers and small payloads are copied into one
// buffer, so that one system call sends many. Large payloads are sent from their source, uncopied.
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

class SendQueue {
 public:
  explicit SendQueue(plugin::Outcomes& outcomes) : outcomes_(outcomes) {}

  // `cookie` completes as soon as the payload's memory is no longer needed.
  void push(const Frame& frame, const char* payload = nullptr,
            std::optional<uint64_t> cookie = std::nullopt);

  // Fills `pieces` with the next bytes to send, as for writev, and returns the part that it filled.
  std::span<const Piece> peek(std::span<Piece> pieces) const;
  void consume(size_t bytes);

  bool empty() const { return head_ == tail_ && zero_copies_.empty(); }
  bool is_full() const {
    return tail_ - head_ >= kMaxCopiedBytes || zero_copies_.size() >= kMaxZeroCopies;
  }
  uint64_t bytes_pushed() const { return pushed_; }
  uint64_t bytes_consumed() const { return consumed_; }
  // Whether an unsent response to a GET would read memory that is no longer registered.
  bool reads_unregistered_memory(Regions& regions) const;

 private:
  static constexpr size_t kLargestCopy = 2048;
  static constexpr size_t kMaxCopiedBytes = 128 << 10;
  static constexpr size_t kMaxZeroCopies = 256;

  // A payload that is not copied.
  struct ZeroCopy {
    size_t position;  // It is sent before this byte of `copies_`.
    Piece rest;
    std::optional<uint64_t> cookie;
  };

  char* extend(size_t bytes);

  plugin::Outcomes& outcomes_;
  std::vector<char> copies_;
  size_t head_ = 0;
  size_t tail_ = 0;
  std::deque<ZeroCopy> zero_copies_;
  uint64_t pushed_ = 0;
  uint64_t consumed_ = 0;
};

}  // namespace isomem::tcp
