#include "schedule/algorithms.hpp"
#include "schedule/patterns.hpp"

namespace isomem::team {
namespace {

// Brings the first `slices` of the root's source to every leader's scratch.
void spread_from_root(StepList& steps, const Shape& shape, int32_t slices) {
  spread_to_leaders(steps, shape, [&](int32_t peer, bool from_root) {
    steps.put(peer, from_root ? source() : scratch(), scratch(), slices);
  });
  hear_from_owners(steps, shape, 1);
}

// Brings every member's source to every leader's scratch, by position, so that a run of domains is
// one message.
void collect_at_leaders(StepList& steps, const Shape& shape) {
  steps.put(shape.neighbour(0), source(), scratch(shape.positions()[shape.rank()]));
  exchange_through_leaders(steps, shape, [&](int32_t distance, int32_t count) {
    for (int32_t domain = shape.domain(); domain < shape.domain() + count; ++domain) {
      const Slice blocks = scratch(shape.start_of(domain));
      steps.put(shape.lane_peer(distance), blocks, blocks, shape.size_of(domain));
    }
  });
}

void unpack_collected(StepList& steps, const Shape& shape) {
  for (int32_t rank = 0; rank < shape.size(); ++rank) {
    steps.get(shape.neighbour(0), scratch(shape.positions()[rank]), dest(rank));
  }
}

// A lane's owner has an outbox, with a row for each of the lane's members and a column for each
// member of its own domain, and then an inbox, with a part of each other owner's outbox.
int32_t outbox_slices(const Shape& shape) {
  return shape.lane_starts(0).back() * shape.largest_domain();
}

int32_t alltoall_slices(const Shape& shape) {
  const int32_t largest_share = (shape.largest_domain() + shape.lanes() - 1) / shape.lanes();
  return outbox_slices(shape) + largest_share * shape.size();
}

Schedule alltoall_by_lanes(const Shape& shape) {
  StepList steps(shape);
  const int32_t columns = shape.local_size();
  for (int32_t lane = 0; lane < shape.lanes(); ++lane) {
    int32_t row = 0;
    for (int32_t domain = 0; domain < shape.domains(); ++domain) {
      for (int32_t index = lane; index < shape.size_of(domain); index += shape.lanes()) {
        steps.put(shape.neighbour(lane), source(shape.member(domain, index)),
                  scratch(row++ * columns + shape.local_rank()));
      }
    }
  }
  report_to_owners(steps, shape, shape.lanes());

  const std::vector<int32_t> rows = shape.lane_starts(shape.lane());
  const int32_t inbox = outbox_slices(shape);
  const auto arrival = [&](int32_t from, int32_t to) {
    if (from == to) return rows[to] * columns;
    return inbox + shape.lane_share(to, shape.lane()) * shape.start_of(from);
  };
  steps.next_stage();
  const int32_t reach = shape.owns_lane() ? shape.domains() : 0;
  for (int32_t distance = 1; distance < reach; ++distance) {
    const int32_t to = shape.wrap(shape.domain() + distance);
    steps.put(shape.lane_peer(distance), scratch(rows[to] * columns),
              scratch(arrival(shape.domain(), to)), (rows[to + 1] - rows[to]) * columns);
  }
  for (int32_t distance = 1; distance < reach; ++distance) steps.signal(shape.lane_peer(distance));
  for (int32_t distance = 1; distance < reach; ++distance) steps.wait(shape.lane_peer(distance));
  hear_from_owners(steps, shape, shape.lanes());

  const int32_t my_row = shape.local_rank() / shape.lanes();
  for (int32_t from = 0; from < shape.domains(); ++from) {
    const int32_t first = arrival(from, shape.domain()) + my_row * shape.size_of(from);
    for (int32_t index = 0; index < shape.size_of(from); ++index) {
      steps.get(shape.lane_peer(0), scratch(first + index), dest(shape.member(from, index)));
    }
  }
  return steps.finish(alltoall_slices(shape));
}

}  // namespace

Schedule staged_sync(const Shape& shape) {
  StepList steps(shape);
  synchronise(steps, shape);
  return steps.finish(0);
}

Schedule staged_broadcast(const Shape& shape) {
  StepList steps(shape);
  spread_from_root(steps, shape, 1);
  steps.get(shape.neighbour(0), scratch(), dest());
  return steps.finish(1);
}

Schedule staged_scatter(const Shape& shape) {
  StepList steps(shape);
  spread_from_root(steps, shape, shape.size());
  steps.get(shape.neighbour(0), scratch(shape.rank()), dest());
  return steps.finish(shape.size());
}

Schedule staged_fcollect(const Shape& shape) {
  StepList steps(shape);
  collect_at_leaders(steps, shape);
  unpack_collected(steps, shape);
  return steps.finish(shape.size());
}

Schedule staged_gather(const Shape& shape) {
  StepList steps(shape);
  collect_at_leaders(steps, shape);
  steps.if_root_is_me();
  unpack_collected(steps, shape);
  return steps.finish(shape.size());
}

// A leader's scratch holds each domain's result, then its own domain's sources. Every member
// reduces the domains' results in one order, so all get the same bits.
Schedule staged_reduce(const Shape& shape) {
  StepList steps(shape);
  const int32_t leader = shape.neighbour(0);
  const auto source_of = [&](int32_t index) {
    return scratch(index == 0 ? shape.domain() : shape.domains() + index - 1);
  };
  steps.put(leader, source(), source_of(shape.local_rank()));
  report_to_owners(steps, shape, 1);
  for (int32_t index = 1; shape.rank() == leader && index < shape.local_size(); ++index) {
    steps.combine(leader, source_of(index), source_of(0));
  }
  const auto send = [&](int32_t distance, int32_t count) {
    for (int32_t domain = shape.domain(); domain < shape.domain() + count; ++domain) {
      const Slice partial = scratch(shape.wrap(domain));
      steps.put(shape.lane_peer(distance), partial, partial);
    }
  };
  disseminate(steps, shape, 1, kLatencyRadix, send, [](int32_t) {});
  hear_from_owners(steps, shape, 1);
  steps.reduce(leader, scratch(0), dest());
  for (int32_t domain = 1; domain < shape.domains(); ++domain) {
    steps.combine(leader, scratch(domain), dest());
  }
  return steps.finish(shape.domains() + shape.largest_domain() - 1);
}

// One message to each other domain, in one hop. Domains of very unequal size leave few lanes, whose
// boxes would grow with the square of the team; then each member is its own lane.
Schedule staged_alltoall(const Shape& shape) {
  constexpr int32_t kMaxSlicesAMember = 4;
  const bool lopsided = shape.largest_domain() > 2 * shape.lanes() ||
                        alltoall_slices(shape) > kMaxSlicesAMember * shape.size();
  return alltoall_by_lanes(lopsided ? shape.flattened() : shape);
}

}  // namespace isomem::team
