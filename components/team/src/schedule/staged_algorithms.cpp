// Latency-optimal schedules for small collectives, which pass data through the team's scratch.
#include "schedule/algorithms.hpp"
#include "schedule/patterns.hpp"

namespace isomem::team {
namespace {

// Brings the first `slices` of the root's source to every leader's scratch.
void broadcast_to_scratch(StepList& steps, const Shape& shape, int32_t slices) {
  broadcast_to_leaders(steps, shape,
                       [&](int32_t peer, Slice from) { steps.put(peer, from, scratch(), slices); });
  fan_out(steps, shape, 1);
}

// Gathers all sources into every leader's scratch. They are stored in position order, so that a run
// of domains is contiguous and takes one message.
void allgather_at_leaders(StepList& steps, const Shape& shape) {
  steps.put(shape.neighbour(0), source(), scratch(shape.position()));
  exchange_through_leaders(steps, shape, [&](int32_t distance, int32_t count) {
    for (int32_t domain = shape.domain(); domain < shape.domain() + count; ++domain) {
      const Slice blocks = scratch(shape.start_of(domain));
      steps.put(shape.rail_peer(distance), blocks, blocks, shape.size_of(domain));
    }
  });
}

void unpack_collected(StepList& steps, const Shape& shape) {
  for (int32_t rank = 0; rank < shape.size(); ++rank) {
    steps.get(shape.neighbour(0), scratch(shape.positions()[rank]), dest(rank));
  }
}

// A rail owner's scratch begins with a send matrix: a row for each member of the rail, and a column
// for each member of its own domain. The rows that other owners send to it follow.
int32_t send_slices(const Shape& shape) {
  return shape.rail_starts(0).back() * shape.largest_domain();
}

int32_t alltoall_slices(const Shape& shape) {
  const int32_t largest_share = (shape.largest_domain() + shape.rails() - 1) / shape.rails();
  return send_slices(shape) + largest_share * shape.size();
}

Schedule alltoall_by_rails(const Shape& shape) {
  StepList steps(shape);
  const int32_t columns = shape.local_size();
  for (int32_t rail = 0; rail < shape.rails(); ++rail) {
    int32_t row = 0;
    for (int32_t domain = 0; domain < shape.domains(); ++domain) {
      for (int32_t index = rail; index < shape.size_of(domain); index += shape.rails()) {
        steps.put(shape.neighbour(rail), source(shape.member(domain, index)),
                  scratch(row++ * columns + shape.local_rank()));
      }
    }
  }
  fan_in(steps, shape, shape.rails());

  const std::vector<int32_t> rows = shape.rail_starts(shape.rail());
  const int32_t receive_area = send_slices(shape);
  const auto arrival = [&](int32_t from, int32_t to) {
    if (from == to) return rows[to] * columns;
    return receive_area + shape.rail_share(to, shape.rail()) * shape.start_of(from);
  };
  steps.next_stage();
  const int32_t reach = shape.owns_rail() ? shape.domains() : 0;
  for (int32_t distance = 1; distance < reach; ++distance) {
    const int32_t to = shape.wrap(shape.domain() + distance);
    steps.put(shape.rail_peer(distance), scratch(rows[to] * columns),
              scratch(arrival(shape.domain(), to)), (rows[to + 1] - rows[to]) * columns);
  }
  for (int32_t distance = 1; distance < reach; ++distance) steps.signal(shape.rail_peer(distance));
  for (int32_t distance = 1; distance < reach; ++distance) steps.wait(shape.rail_peer(distance));
  fan_out(steps, shape, shape.rails());

  const int32_t my_row = shape.local_rank() / shape.rails();
  for (int32_t from = 0; from < shape.domains(); ++from) {
    const int32_t first = arrival(from, shape.domain()) + my_row * shape.size_of(from);
    for (int32_t index = 0; index < shape.size_of(from); ++index) {
      steps.get(shape.rail_peer(0), scratch(first + index), dest(shape.member(from, index)));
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
  broadcast_to_scratch(steps, shape, 1);
  steps.get(shape.neighbour(0), scratch(), dest());
  return steps.finish(1);
}

Schedule staged_scatter(const Shape& shape) {
  StepList steps(shape);
  broadcast_to_scratch(steps, shape, shape.size());
  steps.get(shape.neighbour(0), scratch(shape.rank()), dest());
  return steps.finish(shape.size());
}

Schedule staged_fcollect(const Shape& shape) {
  StepList steps(shape);
  allgather_at_leaders(steps, shape);
  unpack_collected(steps, shape);
  return steps.finish(shape.size());
}

Schedule staged_gather(const Shape& shape) {
  StepList steps(shape);
  allgather_at_leaders(steps, shape);
  steps.if_root_is_me();
  unpack_collected(steps, shape);
  return steps.finish(shape.size());
}

// A hierarchical one-shot allreduce. A leader's scratch holds each domain's partial sum, and then
// its own domain's sources. Every member adds the sums in one order, so all get the same bits.
Schedule staged_reduce(const Shape& shape) {
  StepList steps(shape);
  const int32_t leader = shape.neighbour(0);
  const auto source_of = [&](int32_t index) {
    return scratch(index == 0 ? shape.domain() : shape.domains() + index - 1);
  };
  steps.put(leader, source(), source_of(shape.local_rank()));
  fan_in(steps, shape, 1);
  for (int32_t index = 1; shape.rank() == leader && index < shape.local_size(); ++index) {
    steps.combine(leader, source_of(index), source_of(0));
  }
  const auto send = [&](int32_t distance, int32_t count) {
    for (int32_t domain = shape.domain(); domain < shape.domain() + count; ++domain) {
      const Slice partial = scratch(shape.wrap(domain));
      steps.put(shape.rail_peer(distance), partial, partial);
    }
  };
  disseminate(steps, shape, 1, kLatencyRadix, send, [](int32_t) {});
  fan_out(steps, shape, 1);
  steps.reduce(leader, scratch(0), dest());
  for (int32_t domain = 1; domain < shape.domains(); ++domain) {
    steps.combine(leader, scratch(domain), dest());
  }
  return steps.finish(shape.domains() + shape.largest_domain() - 1);
}

// Each rail owner sends one aggregated message to each other domain. Very unequal domains leave few
// rails, whose scratch would grow quadratically; then every member sends for itself.
Schedule staged_alltoall(const Shape& shape) {
  constexpr int32_t kMaxSlicesPerMember = 4;
  const bool unbalanced = shape.largest_domain() > 2 * shape.rails() ||
                          alltoall_slices(shape) > kMaxSlicesPerMember * shape.size();
  return alltoall_by_rails(unbalanced ? shape.flattened() : shape);
}

}  // namespace isomem::team
