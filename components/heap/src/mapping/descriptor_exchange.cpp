#include "mapping/descriptor_exchange.hpp"

#include <algorithm>
#include <isomem/support/error.hpp>
#include <string>

namespace isomem::heap {
namespace {

// Linux counts all of a user's descriptors in flight against RLIMIT_NOFILE, so a PE asks only a
// few peers at a time.
constexpr int kMaxUnanswered = 8;
constexpr int kLettersATurn = 256;
constexpr int kRetryMilliseconds = 1;
constexpr std::chrono::milliseconds kProbeInterval{100};

}  // namespace

void DescriptorExchange::run(const std::vector<Peer>& peers, const Descriptor& mine,
                             const Receiver& receive) {
  for (const Peer& peer : peers) partners_.push_back({peer});
  auto last_probe = std::chrono::steady_clock::now();
  while (true) {
    // A peer that finished and left has posted its grant, so only an empty mailbox shows a loss.
    const bool emptied = read_mail();
    for (const Partner& partner : partners_) {
      if (!emptied || !partner.gone || partner.done()) continue;
      throw support::Error(ISOMEM_ERROR_PEER_FAILED,
                           "cannot swap heap memory with PE " + std::to_string(partner.peer.pe) +
                               ": it has ended, or is in another network namespace "
                               "(NVSHMEM_DISABLE_P2P=1 maps no peer)");
    }
    const bool all_posted = write_mail(mine);

    // Mapping is slow, so it comes after the peers have had their answers.
    for (Partner& partner : partners_) {
      if (partner.theirs.is_open()) receive(partner.peer.pe, std::exchange(partner.theirs, {}));
    }
    if (std::all_of(partners_.begin(), partners_.end(), std::mem_fn(&Partner::done))) return;

    mailbox_.wait(all_posted ? static_cast<int>(kProbeInterval.count()) : kRetryMilliseconds);
    if (const auto now = std::chrono::steady_clock::now(); now - last_probe >= kProbeInterval) {
      look_for_the_dead();
      last_probe = now;
    }
  }
}

DescriptorExchange::Signature DescriptorExchange::sign(Kind kind, const Mailbox::Name& from,
                                                       const Mailbox::Name& to) const {
  const struct {
    char purpose[12];
    Kind kind;
    Mailbox::Name from, to;
  } text{"isomem heap", kind, from, to};
  Signature signature;
  job_.services->sign(job_.services->context, job_.secret, sizeof job_.secret, &text, sizeof text,
                      signature.data());
  return signature;
}

// Says whether the mailbox is now empty. A flood of junk cannot keep it from returning.
bool DescriptorExchange::read_mail() {
  for (int count = 0; count < kLettersATurn; ++count) {
    Message message{};
    std::optional<Mailbox::Letter> letter = mailbox_.take(&message, sizeof message);
    if (!letter) return true;
    if (letter->bytes == sizeof message) accept(message, std::move(letter->attached));
  }
  return false;
}

void DescriptorExchange::accept(const Message& message, Descriptor attached) {
  const auto partner = std::find_if(partners_.begin(), partners_.end(), [&](const Partner& known) {
    return known.peer.name == message.sender;
  });
  if (partner == partners_.end()) return;

  const Signature expected = sign(message.kind, message.sender, name());
  unsigned difference = 0;  // Takes the same time wherever they differ.
  for (size_t i = 0; i < expected.size(); ++i) difference |= expected[i] ^ message.signature[i];
  if (difference != 0) return;

  if (message.kind == Kind::kRequest) {
    partner->asks = true;
  } else if (!partner->received) {
    if (!attached.is_open()) {
      throw support::Error(ISOMEM_ERROR_INTERNAL, "cannot take the memory of PE " +
                                                      std::to_string(partner->peer.pe) +
                                                      ": too many open files (see ulimit -n)");
    }
    partner->theirs = std::move(attached);
    partner->received = true;
    --unanswered_;
  }
}

// Says whether all that was due went out.
bool DescriptorExchange::write_mail(const Descriptor& mine) {
  bool all_posted = true;
  for (Partner& partner : partners_) {
    if (!partner.asked && unanswered_ < kMaxUnanswered) {
      partner.asked = post(partner, Kind::kRequest, {});
      unanswered_ += partner.asked ? 1 : 0;
      all_posted &= partner.asked;
    }
    if (partner.asks && !partner.granted) {
      partner.granted = post(partner, Kind::kGrant, mine);
      all_posted &= partner.granted;
    }
  }
  return all_posted;
}

bool DescriptorExchange::post(Partner& partner, Kind kind, const Descriptor& attached) {
  if (partner.gone) return false;  // Anyone may hold its name by now.
  const Message message{kind, name(), sign(kind, name(), partner.peer.name)};
  const Mailbox::Delivery delivery =
      mailbox_.post(partner.peer.name, &message, sizeof message, attached);
  partner.gone = delivery == Mailbox::Delivery::kNobody;
  return delivery == Mailbox::Delivery::kDone;
}

void DescriptorExchange::look_for_the_dead() {
  for (Partner& partner : partners_) {
    if (!partner.done() && !Mailbox::exists(partner.peer.name)) partner.gone = true;
  }
}

}  // namespace isomem::heap
