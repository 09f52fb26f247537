#include "rendezvous/rendezvous.hpp"

#include <cstring>
#include <isomem/core/call/call.hpp>
#include <isomem/support/fail.hpp>

namespace isomem::team {
namespace {

// After a mismatch the root cannot know how many replies to expect, so it waits this long for them.
constexpr uint64_t kMismatchTimeoutNs = 1000000000;

// A reply fits one word, so it is written atomically. The tag rejects replies to an earlier id.
struct Reply {
  uint64_t rank : 22;
  uint64_t count : 22;
  uint64_t channel : 2;
  uint64_t tag : 18;
};
static_assert(Channels::kCount <= 4);

uint64_t tag_of(uint64_t id) { return id * 0x9e3779b97f4a7c15 >> 46; }

// `pe` is for the stall report. It is -1 while the awaited PE is not yet known.
template <class Ready>
void await(const Channels& channels, int32_t pe, Ready ready) {
  core::spin_until({channels.state(), "nvshmemx_team_init"}, ready, [pe] {
    return core::Diagnostic{ISOMEM_CAUSE_WAITING_MEMBER, ISOMEM_TEAM_INVALID, pe};
  });
}

}  // namespace

Rendezvous::Rendezvous(Channels& channels, uint64_t id, int32_t count, int32_t rank)
    : channels_(channels), id_(id), channel_(channels) {
  const Participant me{channels.state().my_pe, rank, count, channel_.index};
  if (count == 1) {
    participants_ = {me};
  } else if (rank == 0) {
    run_as_root(me);
  } else {
    run_as_member(me);
  }
  check_participants();
  for (const Participant& participant : participants_) pes_.push_back(participant.pe);
  const auto gather = [](void* context, const void* mine, void* all, size_t bytes,
                         isomem_error* error) {
    return support::to_status(error, [&] {
      static_cast<Rendezvous*>(context)->allgather(static_cast<const char*>(mine),
                                                   static_cast<char*>(all), bytes);
    });
  };
  group_ = {sizeof group_, this, rank, count, pes_.data(), gather};
}

void Rendezvous::run_as_root(const Participant& me) {
  announce(id_);
  std::vector<Participant> rival_roots;
  uint64_t mismatch_since = 0;
  await(channels_, -1, [&] {
    participants_ = replies(me);
    if (rival_roots.empty()) rival_roots = other_roots();
    const auto [least, most] = std::ranges::minmax(participants_, {}, &Participant::count);
    if (rival_roots.empty() && std::ssize(participants_) >= most.count) return true;
    if (rival_roots.empty() && least.count == most.count) return false;
    if (mismatch_since == 0) mismatch_since = core::clock_ns();
    return core::clock_ns() - mismatch_since > kMismatchTimeoutNs;
  });
  // Withdraw the id from all PEs before any member returns, so that the program can reuse it.
  announce(0);
  channels_.quiet();

  const std::vector<Participant> present = participants_;
  if (!rival_roots.empty())
    participants_.push_back({rival_roots[0].pe, 0, me.count, rival_roots[0].channel});
  std::ranges::stable_sort(participants_, {}, &Participant::rank);
  for (const Participant& other : present) {
    if (other.pe == me.pe) continue;
    send(other, 0, participants_.data(), participants_.size() * sizeof me, participants_.size());
  }
}

void Rendezvous::run_as_member(const Participant& me) {
  std::vector<Participant> roots;
  await(channels_, -1, [&] {
    roots = other_roots();
    return !roots.empty();
  });
  const Reply reply{static_cast<uint64_t>(me.rank), static_cast<uint64_t>(me.count),
                    static_cast<uint64_t>(me.channel), tag_of(id_)};
  send(roots[0], 0, nullptr, 0, std::bit_cast<uint64_t>(reply));

  const Channels::Channel channel = channels_.channel(channel_.index);
  const uint64_t* const flag = channel.flags + roots[0].pe;
  await(channels_, roots[0].pe, [&] { return core::load_acquire(flag) != 0; });
  participants_.resize(core::load_acquire(flag));
  std::memcpy(participants_.data(), channel.data, participants_.size() * sizeof me);
}

std::vector<Rendezvous::Participant> Rendezvous::replies(const Participant& me) const {
  std::vector<Participant> found{me};
  const uint64_t* const flags = channels_.channel(channel_.index).flags;
  for (int32_t pe = 0; pe < channels_.state().n_pes; ++pe) {
    const auto reply = std::bit_cast<Reply>(core::load_acquire(flags + pe));
    if (reply.count == 0 || reply.tag != tag_of(id_)) continue;
    found.push_back({pe, static_cast<int32_t>(reply.rank), static_cast<int32_t>(reply.count),
                     static_cast<int32_t>(reply.channel)});
  }
  return found;
}

std::vector<Rendezvous::Participant> Rendezvous::other_roots() const {
  std::vector<Participant> found;
  for (int32_t channel = 0; channel < Channels::kCount; ++channel) {
    const uint64_t* const announcements = channels_.channel(channel).announcements;
    for (int32_t pe = 0; pe < channels_.state().n_pes; ++pe) {
      if (core::load_acquire(announcements + pe) == id_) found.push_back({pe, 0, 0, channel});
    }
  }
  return found;
}

void Rendezvous::announce(uint64_t id) const {
  const int32_t me = channels_.state().my_pe;
  for (int32_t pe = 0; pe < channels_.state().n_pes; ++pe) {
    if (pe != me) channels_.signal(pe, channels_.channel(channel_.index).announcements + me, id);
  }
}

void Rendezvous::send(const Participant& to, size_t offset, const void* data, size_t bytes,
                      uint64_t flag) const {
  const Channels::Channel channel = channels_.channel(to.channel);
  channels_.put(to.pe, channel.data + offset, data, bytes);
  channels_.signal(to.pe, channel.flags + channels_.state().my_pe, flag);
}

void Rendezvous::check_participants() const {
  const auto refuse = [](const Participant& a, const Participant& b, const char* rule) {
    support::fail(ISOMEM_ERROR_INVALID_VALUE,
                  "PE {} passed rank {} of {} and PE {} passed rank {} of {}; {}", a.pe, a.rank,
                  a.count, b.pe, b.rank, b.count, rule);
  };
  for (size_t next = 1; next < participants_.size(); ++next) {
    const Participant& a = participants_[next - 1];
    const Participant& b = participants_[next];
    if (a.count != b.count) refuse(a, b, "all members must pass the same count");
    if (a.rank == b.rank) refuse(a, b, "each member must pass a different rank");
  }
}

void Rendezvous::allgather(const char* mine, char* all, size_t bytes) {
  const Channels::Channel channel = channels_.channel(channel_.index);
  const auto wait_for = [&](const Participant& other) {
    await(channels_, other.pe,
          [&] { return core::load_acquire(channel.flags + other.pe) == round_; });
  };
  size_t done = 0;
  do {
    const size_t piece = std::min(bytes - done, channels_.data_bytes() / participants_.size());
    ++round_;
    if (group_.rank == 0) {
      std::copy_n(mine + done, piece, channel.data);
      std::for_each(participants_.begin() + 1, participants_.end(), wait_for);
    } else {
      send(participants_[0], group_.rank * piece, mine + done, piece, round_);
      wait_for(participants_[0]);
    }
    // Send a copy, because a member that has its result may already overwrite the root's channel.
    const std::vector<char> pieces(channel.data, channel.data + piece * participants_.size());
    for (size_t rank = 0; rank < participants_.size(); ++rank) {
      if (group_.rank == 0 && rank != 0) {
        send(participants_[rank], 0, pieces.data(), pieces.size(), round_);
      }
      std::copy_n(pieces.data() + rank * piece, piece, all + rank * bytes + done);
    }
    done += piece;
  } while (done < bytes);
}

}  // namespace isomem::team
