// The rendezvous of nvshmemx_team_init, whose members know only an id, their number and their rank.
//
// Rank 0, the root, announces the id to every PE of the job. The other members reply, and the root
// sends them the member list. They then form a group whose allgather goes through the root.
#pragma once

#include <vector>

#include "rendezvous/channels.hpp"

namespace isomem::team {

class Rendezvous {
 public:
  // Throws on all participants unless they agree on `count` and their ranks are distinct.
  Rendezvous(Channels& channels, uint64_t id, int32_t count, int32_t rank);

  const isomem_group& group() const { return group_; }
  const std::vector<int32_t>& pes() const { return pes_; }

 private:
  struct Participant {
    int32_t pe;
    int32_t rank;
    int32_t count;
    int32_t channel;
  };

  struct HeldChannel {
    explicit HeldChannel(Channels& owner) : channels(owner), index(owner.acquire()) {}
    HeldChannel(const HeldChannel&) = delete;
    ~HeldChannel() { channels.release(index); }
    Channels& channels;
    int32_t index;
  };

  void run_as_root(const Participant& me);
  void run_as_member(const Participant& me);
  std::vector<Participant> replies(const Participant& me) const;
  std::vector<Participant> other_roots() const;
  void announce(uint64_t id) const;
  void send(const Participant& to, size_t offset, const void* data, size_t bytes,
            uint64_t flag) const;
  void check_participants() const;
  void allgather(const char* mine, char* all, size_t bytes);

  Channels& channels_;
  uint64_t id_;
  HeldChannel channel_;
  std::vector<Participant> participants_;  // By rank.
  std::vector<int32_t> pes_;
  isomem_group group_{};
  // Larger than the participant count that the flag held first.
  uint64_t round_ = uint64_t{1} << 32;
};

}  // namespace isomem::team
