// Simulates all members' schedules on one thread, with one number for each slice, and counts hops
// and traffic. It shares no code with the interpreter, and is fast enough for a thousand members.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <set>

#include "schedule/step_list.hpp"

namespace isomem::team::test {

class Simulation {
 public:
  struct Member {
    Schedule schedule;
    std::array<std::vector<uint64_t>, 3> buffers;  // By ISOMEM_BUFFER_*.
    size_t next = 0;
    int32_t repeat = 0;
    int32_t hops = 0;         // The longest chain of network messages that led here.
    int64_t slices_sent = 0;  // Over the network.
    std::set<int32_t> network_peers;
    std::map<std::pair<int32_t, int>, int32_t> signals;  // Sender and stage, to hops.
  };

  Simulation(std::vector<int32_t> domains, Schedule (*algorithm)(const Shape&), int32_t root)
      : members(domains.size()), domains_(std::move(domains)), root_(root) {
    for (int32_t rank = 0; rank < std::ssize(members); ++rank) {
      const Shape shape(domains_, rank);
      members[rank].schedule = algorithm(shape);
      members[rank].buffers[ISOMEM_BUFFER_SCRATCH].resize(members[rank].schedule.scratch_slices);
      root_position_ = shape.positions()[root];
    }
  }

  // Returns whether every member reached its end, with every signal awaited.
  bool run() {
    for (bool moved = true; moved;) {
      moved = false;
      for (int32_t rank = 0; rank < std::ssize(members); ++rank) {
        while (advance(rank)) moved = true;
      }
    }
    return std::ranges::all_of(members, [](const Member& member) {
      return member.next == member.schedule.steps.size() && member.signals.empty();
    });
  }

  int64_t most(const std::function<int64_t(const Member&)>& measure) const {
    return measure(*std::ranges::max_element(members, {}, measure));
  }

  std::vector<Member> members;

 private:
  bool advance(int32_t rank) {
    Member& me = members[rank];
    if (me.next == me.schedule.steps.size()) return false;
    const isomem_step& step = me.schedule.steps[me.next];
    const auto size = static_cast<int32_t>(members.size());
    const bool taken = (root_position_ - step.root_first + size) % size < step.root_count;
    for (; taken && me.repeat < step.repeats; ++me.repeat) {
      if (!take(rank, step, me.repeat)) return false;
    }
    me.repeat = 0;
    ++me.next;
    return true;
  }

  bool take(int32_t rank, const isomem_step& step, int32_t repeat) {
    const int32_t other =
        step.peer == ISOMEM_PEER_ROOT ? root_ : step.peer + repeat * step.peer_step;
    Member& me = members[rank];
    Member& peer = members.at(other);
    const bool remote = domains_[other] != domains_[rank];
    if (remote) me.network_peers.insert(other);
    if (step.kind == ISOMEM_STEP_SIGNAL) peer.signals[{rank, step.stage}] = me.hops + remote;
    if (step.kind == ISOMEM_STEP_WAIT && other != rank) {
      const auto signal = me.signals.extract({other, step.stage});
      if (!signal) return false;
      me.hops = std::max(me.hops, signal.mapped());
    }
    const bool puts = step.kind == ISOMEM_STEP_PUT;
    const bool adds =
        step.kind == ISOMEM_STEP_COMBINE || (step.kind == ISOMEM_STEP_REDUCE && repeat > 0);
    Member& sender = puts ? me : peer;
    if (remote) sender.slices_sent += step.slices;
    for (int32_t slice = 0; slice < step.slices; ++slice) {
      const uint64_t value =
          sender.buffers[step.from_buffer].at(step.from + repeat * step.from_step + slice);
      uint64_t& to =
          (puts ? peer : me).buffers[step.to_buffer].at(step.to + repeat * step.to_step + slice);
      to = adds ? to + value : value;
    }
    return true;
  }

  std::vector<int32_t> domains_;
  int32_t root_;
  int32_t root_position_ = 0;
};

}  // namespace isomem::team::test
