// The exchanges that schedules are built from. Every member calls each, whatever its part in it.
#pragma once

#include <algorithm>

#include "schedule/step_list.hpp"

namespace isomem::team {

// Small messages cost less than hops, so each round of a small exchange reaches three domains.
constexpr int32_t kLatencyRadix = 4;

// The owners of the first `lanes` lanes wait for every member of their domain.
inline void report_to_owners(StepList& steps, const Shape& shape, int32_t lanes) {
  steps.next_stage();
  for (int32_t lane = 0; lane < lanes; ++lane) steps.signal(shape.neighbour(lane));
  if (shape.local_rank() >= lanes) return;
  for (int32_t index = 0; index < shape.local_size(); ++index) steps.wait(shape.neighbour(index));
}

// Every member waits for the owners of the first `lanes` lanes of its domain.
inline void hear_from_owners(StepList& steps, const Shape& shape, int32_t lanes) {
  steps.next_stage();
  for (int32_t index = 0; shape.local_rank() < lanes && index < shape.local_size(); ++index) {
    steps.signal(shape.neighbour(index));
  }
  for (int32_t lane = 0; lane < lanes; ++lane) steps.wait(shape.neighbour(lane));
}

// An all-gather among the owners of each of the first `lanes` lanes, in logarithmically many
// rounds for any count of domains, in which nothing reaches a domain twice. `send(distance, count)`
// gives the lane peer at `distance` what came from `count` domains, starting with this one.
// `meanwhile(held)` runs while a round is under way, with the count of domains already heard from.
template <class Send, class Meanwhile>
void disseminate(StepList& steps, const Shape& shape, int32_t lanes, int32_t radix, Send send,
                 Meanwhile meanwhile) {
  for (int32_t held = 1; held < shape.domains(); held *= radix) {
    steps.next_stage();
    if (shape.local_rank() >= lanes) continue;
    const int32_t reach = std::min(held * radix, shape.domains());
    for (int32_t distance = held; distance < reach; distance += held) {
      send(-distance, std::min(held, shape.domains() - distance));
      steps.for_any_root();
      steps.signal(shape.lane_peer(-distance));
    }
    meanwhile(held);
    for (int32_t distance = held; distance < reach; distance += held) {
      steps.wait(shape.lane_peer(distance));
    }
  }
}

// Up to the leaders, among them with `send` as above, and down again: everyone hears from everyone.
template <class Send>
void exchange_through_leaders(StepList& steps, const Shape& shape, Send send) {
  report_to_owners(steps, shape, 1);
  disseminate(steps, shape, 1, kLatencyRadix, send, [](int32_t) {});
  hear_from_owners(steps, shape, 1);
}

inline void synchronise(StepList& steps, const Shape& shape) {
  exchange_through_leaders(steps, shape, [](int32_t, int32_t) {});
}

// Brings something from the root to every leader, with no step down. `send(peer, from_root)` sends
// it on.
template <class Send>
void spread_to_leaders(StepList& steps, const Shape& shape, Send send) {
  steps.if_root_is_me();
  send(shape.neighbour(0), true);
  steps.for_any_root();
  report_to_owners(steps, shape, 1);
  const auto send_on = [&](int32_t distance, int32_t count) {
    steps.if_root_in(shape.domain(), count);
    send(shape.lane_peer(distance), false);
  };
  disseminate(steps, shape, 1, kLatencyRadix, send_on, [](int32_t) {});
}

}  // namespace isomem::team
