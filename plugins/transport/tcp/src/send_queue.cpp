// Interleaves the copied bytes with the payloads that are not copied.
#include "send_queue.hpp"

#include <algorithm>

#include "word_copy.hpp"

namespace isomem::tcp {

void SendQueue::push(const Frame& frame, const char* payload, std::optional<uint64_t> cookie) {
  const size_t bytes = payload != nullptr ? frame.bytes : 0;
  const bool copied = bytes <= kLargestCopy;
  char* place = extend(sizeof frame + (copied ? bytes : 0));
  std::memcpy(place, &frame, sizeof frame);
  pushed_ += sizeof frame + bytes;
  if (!copied) {
    zero_copies_.push_back({tail_, {payload, bytes}, cookie});
    return;
  }
  if (bytes != 0) copy_from_shared(place + sizeof frame, payload, bytes);
  if (cookie) outcomes_.complete(*cookie);
}

char* SendQueue::extend(size_t bytes) {
  if (tail_ + bytes > copies_.size()) {
    if (head_ != 0) std::memmove(copies_.data(), copies_.data() + head_, tail_ - head_);
    for (ZeroCopy& payload : zero_copies_) payload.position -= head_;
    tail_ -= head_;
    head_ = 0;
    copies_.resize(std::max(copies_.size(), 2 * (tail_ + bytes)));
  }
  tail_ += bytes;
  return copies_.data() + tail_ - bytes;
}

std::span<const Piece> SendQueue::peek(std::span<Piece> pieces) const {
  size_t count = 0;
  size_t position = head_;
  const auto add = [&](Piece piece) {
    if (!piece.empty() && count < pieces.size()) pieces[count++] = piece;
  };
  for (const ZeroCopy& payload : zero_copies_) {
    if (count == pieces.size()) break;
    add({copies_.data() + position, payload.position - position});
    add(payload.rest);
    position = payload.position;
  }
  add({copies_.data() + position, tail_ - position});
  return pieces.first(count);
}

void SendQueue::consume(size_t bytes) {
  consumed_ += bytes;
  while (!zero_copies_.empty() && bytes > zero_copies_.front().position - head_) {
    ZeroCopy& payload = zero_copies_.front();
    bytes -= payload.position - head_;
    head_ = payload.position;
    const size_t taken = std::min(bytes, payload.rest.size());
    bytes -= taken;
    payload.rest = payload.rest.subspan(taken);
    if (!payload.rest.empty()) break;
    if (payload.cookie) outcomes_.complete(*payload.cookie);
    zero_copies_.pop_front();
  }
  head_ += bytes;
  if (empty()) head_ = tail_ = 0;
}

bool SendQueue::reads_unregistered_memory(Regions& regions) const {
  return std::ranges::any_of(zero_copies_, [&](const ZeroCopy& payload) {
    return !payload.cookie && regions.find(reinterpret_cast<uint64_t>(payload.rest.data()),
                                           payload.rest.size()) == nullptr;
  });
}

}  // namespace isomem::tcp
