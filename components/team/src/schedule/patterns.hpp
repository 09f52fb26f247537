// The communication patterns that schedules are built from. Every member must call each pattern,
// even if it has no part in it, so that all members number their stages alike.
#pragma once

#include <algorithm>

#include "schedule/step_list.hpp"

namespace isomem::team {

// For small messages a hop costs more than a message, so each round sends to three domains.
constexpr int32_t kLatencyRadix = 4;

// The owners of the first `rails` rails wait for every member of their domain.
inline void fan_in(StepList& steps, const Shape& shape, int32_t rails) {
  steps.next_stage();
  for (int32_t rail = 0; rail < rails; ++rail) steps.signal(shape.neighbour(rail));
  if (shape.local_rank() >= rails) return;
  for (int32_t index = 0; index < shape.local_size(); ++index) steps.wait(shape.neighbour(index));
}

// Every member waits for the owners of the first `rails` rails of its domain.
inline void fan_out(StepList& steps, const Shape& shape, int32_t rails) {
  steps.next_stage();
  for (int32_t index = 0; shape.local_rank() < rails && index < shape.local_size(); ++index) {
    steps.signal(shape.neighbour(index));
  }
  for (int32_t rail = 0; rail < rails; ++rail) steps.wait(shape.neighbour(rail));
}

// A dissemination (Bruck's allgather) along each of the first `rails` rails, in log(domains)
// rounds. `send(distance, count)` gives the rail peer at `distance` the data of `count` domains,
// starting with this one. `overlap(held)` adds local work to each round; `held` is the number of
// domains whose data has arrived.
template <class Send, class Overlap>
void disseminate(StepList& steps, const Shape& shape, int32_t rails, int32_t radix, Send send,
                 Overlap overlap) {
  for (int32_t held = 1; held < shape.domains(); held *= radix) {
    steps.next_stage();
    if (shape.local_rank() >= rails) continue;
    const int32_t reach = std::min(held * radix, shape.domains());
    for (int32_t distance = held; distance < reach; distance += held) {
      send(-distance, std::min(held, shape.domains() - distance));
      steps.for_any_root();
      steps.signal(shape.rail_peer(-distance));
    }
    overlap(held);
    for (int32_t distance = held; distance < reach; distance += held) {
      steps.wait(shape.rail_peer(distance));
    }
  }
}

// A hierarchical barrier: fan-in to the leaders, a dissemination among them, and fan-out.
template <class Send>
void exchange_through_leaders(StepList& steps, const Shape& shape, Send send) {
  fan_in(steps, shape, 1);
  disseminate(steps, shape, 1, kLatencyRadix, send, [](int32_t) {});
  fan_out(steps, shape, 1);
}

inline void synchronise(StepList& steps, const Shape& shape) {
  exchange_through_leaders(steps, shape, [](int32_t, int32_t) {});
}

// Sends data from the root to every leader, with no fan-out. `send(peer, from)` forwards it: the
// root from its source, and a leader from scratch.
template <class Send>
void broadcast_to_leaders(StepList& steps, const Shape& shape, Send send) {
  steps.if_root_is_me();
  send(shape.neighbour(0), source());
  steps.for_any_root();
  fan_in(steps, shape, 1);
  const auto send_on = [&](int32_t distance, int32_t count) {
    steps.if_root_in(shape.domain(), count);
    send(shape.rail_peer(distance), scratch());
  };
  disseminate(steps, shape, 1, kLatencyRadix, send_on, [](int32_t) {});
}

}  // namespace isomem::team
