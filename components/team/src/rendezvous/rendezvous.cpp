#include "rendezvous/rendezvous.hpp"

#include <cstring>
#include <isomem/core/call/call.hpp>

namespace isomem::team {
namespace {

// PEs that disagree cannot be counted, so the chair waits this long for the rest of them.
constexpr uint64_t kDisputeNanoseconds = 1000000000;

// One word, so that it arrives whole. The tag tells it from a late answer to an earlier meeting.
struct Answer {
  uint64_t rank : 22;
  uint64_t count : 22;
  uint64_t desk : 2;
  uint64_t tag : 18;
};
static_assert(Mailboxes::kDesks <= 4);

uint64_t tag_of(uint64_t id) { return id * 0x9e3779b97f4a7c15 >> 46; }

// `pe` is -1 while the PE that is awaited is not known.
template <class Ready>
void await(const Mailboxes& mail, int32_t pe, Ready ready) {
  core::spin_until({mail.state(), "nvshmemx_team_init"}, ready, [pe] {
    return core::Diagnostic{ISOMEM_CAUSE_WAITING_MEMBER, ISOMEM_TEAM_INVALID, pe};
  });
}

}  // namespace

Meeting::Meeting(Mailboxes& mail, uint64_t id, int32_t count, int32_t rank)
    : mail_(mail), id_(id), desk_(mail) {
  const Attendee me{mail.state().my_pe, rank, count, desk_.index};
  if (count == 1) {
    attendees_ = {me};
  } else if (rank == 0) {
    chair(me);
  } else {
    attend(me);
  }
  check_attendees();
  for (const Attendee& attendee : attendees_) pes_.push_back(attendee.pe);
  const auto gather = [](void* context, const void* mine, void* all, size_t bytes,
                         isomem_error* error) {
    return support::to_status(error, [&] {
      static_cast<Meeting*>(context)->allgather(static_cast<const char*>(mine),
                                                static_cast<char*>(all), bytes);
    });
  };
  group_ = {sizeof group_, this, rank, count, pes_.data(), gather};
}

void Meeting::chair(const Attendee& me) {
  post_everywhere(id_);
  std::vector<Attendee> rivals;
  uint64_t disputed_since = 0;
  await(mail_, -1, [&] {
    attendees_ = answers(me);
    if (rivals.empty()) rivals = other_chairs();
    const auto [least, most] = std::ranges::minmax(attendees_, {}, &Attendee::count);
    if (rivals.empty() && std::ssize(attendees_) >= most.count) return true;
    if (rivals.empty() && least.count == most.count) return false;
    if (disputed_since == 0) disputed_since = core::clock_ns();
    return core::clock_ns() - disputed_since > kDisputeNanoseconds;
  });
  // The id is gone everywhere before anyone leaves, so it may be used again.
  post_everywhere(0);
  mail_.quiet();

  const std::vector<Attendee> present = attendees_;
  if (!rivals.empty()) attendees_.push_back({rivals[0].pe, 0, me.count, rivals[0].desk});
  std::ranges::stable_sort(attendees_, {}, &Attendee::rank);
  for (const Attendee& other : present) {
    if (other.pe == me.pe) continue;
    send(other, 0, attendees_.data(), attendees_.size() * sizeof me, attendees_.size());
  }
}

void Meeting::attend(const Attendee& me) {
  std::vector<Attendee> chairs;
  await(mail_, -1, [&] {
    chairs = other_chairs();
    return !chairs.empty();
  });
  const Answer answer{static_cast<uint64_t>(me.rank), static_cast<uint64_t>(me.count),
                      static_cast<uint64_t>(me.desk), tag_of(id_)};
  send(chairs[0], 0, nullptr, 0, std::bit_cast<uint64_t>(answer));

  const Mailboxes::Desk desk = mail_.desk(desk_.index);
  const uint64_t* const flag = desk.flags + chairs[0].pe;
  await(mail_, chairs[0].pe, [&] { return core::load_acquire(flag) != 0; });
  attendees_.resize(core::load_acquire(flag));
  std::memcpy(attendees_.data(), desk.data, attendees_.size() * sizeof me);
}

std::vector<Meeting::Attendee> Meeting::answers(const Attendee& me) const {
  std::vector<Attendee> found{me};
  const uint64_t* const flags = mail_.desk(desk_.index).flags;
  for (int32_t pe = 0; pe < mail_.state().n_pes; ++pe) {
    const auto answer = std::bit_cast<Answer>(core::load_acquire(flags + pe));
    if (answer.count == 0 || answer.tag != tag_of(id_)) continue;
    found.push_back({pe, static_cast<int32_t>(answer.rank), static_cast<int32_t>(answer.count),
                     static_cast<int32_t>(answer.desk)});
  }
  return found;
}

std::vector<Meeting::Attendee> Meeting::other_chairs() const {
  std::vector<Attendee> found;
  for (int32_t desk = 0; desk < Mailboxes::kDesks; ++desk) {
    const uint64_t* const notices = mail_.desk(desk).notices;
    for (int32_t pe = 0; pe < mail_.state().n_pes; ++pe) {
      if (core::load_acquire(notices + pe) == id_) found.push_back({pe, 0, 0, desk});
    }
  }
  return found;
}

void Meeting::post_everywhere(uint64_t notice) const {
  const int32_t me = mail_.state().my_pe;
  for (int32_t pe = 0; pe < mail_.state().n_pes; ++pe) {
    if (pe != me) mail_.signal(pe, mail_.desk(desk_.index).notices + me, notice);
  }
}

void Meeting::send(const Attendee& to, size_t offset, const void* data, size_t bytes,
                   uint64_t flag) const {
  const Mailboxes::Desk desk = mail_.desk(to.desk);
  mail_.put(to.pe, desk.data + offset, data, bytes);
  mail_.signal(to.pe, desk.flags + mail_.state().my_pe, flag);
}

void Meeting::check_attendees() const {
  const auto refuse = [](const Attendee& a, const Attendee& b, const char* rule) {
    const auto words = [](const Attendee& who) {
      return "PE " + std::to_string(who.pe) + " passed rank " + std::to_string(who.rank) + " of " +
             std::to_string(who.count);
    };
    throw support::Error(ISOMEM_ERROR_INVALID_VALUE, words(a) + " and " + words(b) + "; " + rule);
  };
  for (size_t next = 1; next < attendees_.size(); ++next) {
    const Attendee& a = attendees_[next - 1];
    const Attendee& b = attendees_[next];
    if (a.count != b.count) refuse(a, b, "all members must pass the same count");
    if (a.rank == b.rank) refuse(a, b, "each member must pass a different rank");
  }
}

void Meeting::allgather(const char* mine, char* all, size_t bytes) {
  const Mailboxes::Desk desk = mail_.desk(desk_.index);
  const auto hear_from = [&](const Attendee& other) {
    await(mail_, other.pe, [&] { return core::load_acquire(desk.flags + other.pe) == turn_; });
  };
  size_t done = 0;
  do {
    const size_t piece = std::min(bytes - done, mail_.data_bytes() / attendees_.size());
    ++turn_;
    if (group_.rank == 0) {
      std::copy_n(mine + done, piece, desk.data);
      std::for_each(attendees_.begin() + 1, attendees_.end(), hear_from);
    } else {
      send(attendees_[0], group_.rank * piece, mine + done, piece, turn_);
      hear_from(attendees_[0]);
    }
    // A member that has been answered may write the chair's desk again, so this copy is sent.
    const std::vector<char> pieces(desk.data, desk.data + piece * attendees_.size());
    for (size_t rank = 0; rank < attendees_.size(); ++rank) {
      if (group_.rank == 0 && rank != 0) {
        send(attendees_[rank], 0, pieces.data(), pieces.size(), turn_);
      }
      std::copy_n(pieces.data() + rank * piece, piece, all + rank * bytes + done);
    }
    done += piece;
  } while (done < bytes);
}

}  // namespace isomem::team
