#include "outbox.hpp"

#include <algorithm>

#include "word_copy.hpp"

namespace isomem::tcp {

void Outbox::push(const Frame& frame, const char* payload, std::optional<uint64_t> cookie) {
  const size_t bytes = payload != nullptr ? frame.bytes : 0;
  const bool copied = bytes <= kLargestCopy;
  char* place = extend(sizeof frame + (copied ? bytes : 0));
  std::memcpy(place, &frame, sizeof frame);
  pushed_ += sizeof frame + bytes;
  if (!copied) {
    loans_.push_back({tail_, {payload, bytes}, cookie});
    return;
  }
  if (bytes != 0) copy_from_shared(place + sizeof frame, payload, bytes);
  if (cookie) outcomes_.complete(*cookie);
}

char* Outbox::extend(size_t bytes) {
  if (tail_ + bytes > copies_.size()) {
    if (head_ != 0) std::memmove(copies_.data(), copies_.data() + head_, tail_ - head_);
    for (Loan& loan : loans_) loan.position -= head_;
    tail_ -= head_;
    head_ = 0;
    copies_.resize(std::max(copies_.size(), 2 * (tail_ + bytes)));
  }
  tail_ += bytes;
  return copies_.data() + tail_ - bytes;
}

std::span<const Piece> Outbox::peek(std::span<Piece> pieces) const {
  size_t count = 0;
  size_t position = head_;
  const auto add = [&](Piece piece) {
    if (!piece.empty() && count < pieces.size()) pieces[count++] = piece;
  };
  for (const Loan& loan : loans_) {
    if (count == pieces.size()) break;
    add({copies_.data() + position, loan.position - position});
    add(loan.rest);
    position = loan.position;
  }
  add({copies_.data() + position, tail_ - position});
  return pieces.first(count);
}

void Outbox::consume(size_t bytes) {
  consumed_ += bytes;
  while (!loans_.empty() && bytes > loans_.front().position - head_) {
    Loan& loan = loans_.front();
    bytes -= loan.position - head_;
    head_ = loan.position;
    const size_t taken = std::min(bytes, loan.rest.size());
    bytes -= taken;
    loan.rest = loan.rest.subspan(taken);
    if (!loan.rest.empty()) break;
    if (loan.cookie) outcomes_.complete(*loan.cookie);
    loans_.pop_front();
  }
  head_ += bytes;
  if (empty()) head_ = tail_ = 0;
}

bool Outbox::answers_from_outside(Regions& regions) const {
  return std::ranges::any_of(loans_, [&](const Loan& loan) {
    return !loan.cookie &&
           regions.find(reinterpret_cast<uint64_t>(loan.rest.data()), loan.rest.size()) == nullptr;
  });
}

}  // namespace isomem::tcp
