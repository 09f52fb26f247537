// Brings together PEs that know only an id, their count, and each its own rank.
//
// Rank 0, the chair, posts the id at every PE of the job. The others answer it, and it tells them
// who answered. From then on they are a group, whose allgather goes through the chair.
#pragma once

#include <vector>

#include "rendezvous/channels.hpp"

namespace isomem::team {

class Meeting {
 public:
  // Throws on all who met unless they agree on `count` and their ranks are distinct.
  Meeting(Mailboxes& mail, uint64_t id, int32_t count, int32_t rank);

  const isomem_group& group() const { return group_; }
  const std::vector<int32_t>& pes() const { return pes_; }

 private:
  struct Attendee {
    int32_t pe;
    int32_t rank;
    int32_t count;
    int32_t desk;
  };

  struct TakenDesk {
    explicit TakenDesk(Mailboxes& owner) : mail(owner), index(owner.take_desk()) {}
    TakenDesk(const TakenDesk&) = delete;
    ~TakenDesk() { mail.give_back(index); }
    Mailboxes& mail;
    int32_t index;
  };

  void chair(const Attendee& me);
  void attend(const Attendee& me);
  std::vector<Attendee> answers(const Attendee& me) const;
  std::vector<Attendee> other_chairs() const;
  void post_everywhere(uint64_t notice) const;
  void send(const Attendee& to, size_t offset, const void* data, size_t bytes, uint64_t flag) const;
  void check_attendees() const;
  void allgather(const char* mine, char* all, size_t bytes);

  Mailboxes& mail_;
  uint64_t id_;
  TakenDesk desk_;
  std::vector<Attendee> attendees_;  // By rank.
  std::vector<int32_t> pes_;
  isomem_group group_{};
  uint64_t turn_ = uint64_t{1} << 32;  // Above the flag that counts the attendees.
};

}  // namespace isomem::team
