#include <bit>

#include "schedule/algorithms.hpp"
#include "schedule/patterns.hpp"

namespace isomem::team {
namespace {

// Broadcast and reduce cut their vector into a part for each lane and domain, lane by lane.
int32_t part_count(const Shape& shape) { return shape.lanes() * shape.domains(); }

Slice part(const Shape& shape, int32_t domain) {
  return dest(shape.lane() * shape.domains() + shape.wrap(domain));
}

void put_parts(StepList& steps, const Shape& shape, int32_t peer, int32_t first, int32_t count) {
  for (int32_t domain = first; domain < first + count; ++domain) {
    steps.put(peer, part(shape, domain), part(shape, domain));
  }
}

// The other members of the domain, starting after this one, so that they are not all written by
// every owner at the same moment.
template <class Visit>
void for_each_neighbour(const Shape& shape, Visit visit) {
  for (int32_t next = 1; next < shape.local_size(); ++next) {
    visit(shape.neighbour((shape.local_rank() + next) % shape.local_size()));
  }
}

// The largest distance in a dissemination of radix two, or zero with one domain.
int32_t longest_hop(const Shape& shape) {
  return static_cast<int32_t>(std::bit_floor(static_cast<uint32_t>(shape.domains() - 1)));
}

// Gives every member what each lane's owners hold. `put(peer, first, count)` puts what came from a
// run of domains. An owner hands that on inside its domain while the network carries the next run.
template <class Put>
void gather_everywhere(StepList& steps, const Shape& shape, bool root_has_all, Put put) {
  int32_t shared = 0;
  const auto share = [&](int32_t held) {
    for_each_neighbour(shape,
                       [&](int32_t peer) { put(peer, shape.domain() + shared, held - shared); });
    shared = held;
  };
  const auto send = [&](int32_t distance, int32_t count) {
    if (root_has_all) steps.if_root_in(shape.domain() + distance + 1, shape.domains() - 1);
    put(shape.lane_peer(distance), shape.domain(), count);
  };
  disseminate(steps, shape, shape.lanes(), 2, send, share);
  if (shape.owns_lane()) share(shape.domains());
  hear_from_owners(steps, shape, shape.lanes());
  if (shape.owns_lane() && shape.domains() > 1) steps.flush();
}

// Down a binomial tree from the root's domain, until each owner has its own part.
void scatter_parts(StepList& steps, const Shape& shape) {
  for (int32_t hop = longest_hop(shape); hop > 0; hop /= 2) {
    steps.next_stage();
    if (!shape.owns_lane()) continue;
    for (int32_t depth = 0; depth < shape.domains(); depth += hop) {
      steps.if_root_in(shape.domain() - depth);
      if (depth % (2 * hop) != 0) {
        steps.wait(shape.lane_peer(-hop));
      } else if (const int32_t count = std::min(hop, shape.domains() - depth - hop); count > 0) {
        put_parts(steps, shape, shape.lane_peer(hop), shape.domain() + hop, count);
        steps.signal(shape.lane_peer(hop));
      }
    }
    steps.for_any_root();
  }
}

// Reduces a slice of the sources of this member's domain, its own first, since dest may be source.
void reduce_in_domain(StepList& steps, const Shape& shape, Slice from, Slice to, int32_t slices) {
  steps.reduce(shape.rank(), from, to, slices);
  for_each_neighbour(shape, [&](int32_t peer) { steps.combine(peer, from, to, slices); });
}

// For collectives in which no block has two readers, so that forwarding would only add traffic.
void complete_and_synchronise(StepList& steps, const Shape& shape) {
  if (shape.domains() > 1) steps.quiet();
  synchronise(steps, shape);
}

// Tells every member that the root has entered the call, and where its buffer is.
void spread_note(StepList& steps, const Shape& shape, Slice roots) {
  spread_to_leaders(steps, shape, [&](int32_t peer, bool) { steps.note(peer, roots); });
  if (shape.local_rank() == 0) {
    for_each_neighbour(shape, [&](int32_t peer) { steps.note(peer, roots); });
  }
  hear_from_owners(steps, shape, 1);
}

// In a reducescatter, an owner's scratch holds a sum for each member of its lane, and then what
// arrives in each round. `starts` is the lane's. This is where the round of `hop` lands in
// `domain`.
int32_t landing(const Shape& shape, const std::vector<int32_t>& starts, int32_t domain,
                int32_t hop) {
  const int32_t total = starts.back();
  int32_t slice = total;
  for (int32_t earlier = longest_hop(shape); earlier > hop; earlier /= 2) {
    const int32_t end = domain + std::min(earlier, shape.domains() - earlier);
    slice += (starts[shape.wrap(end)] - starts[domain] + total) % total;
  }
  return slice;
}

}  // namespace

Schedule direct_broadcast(const Shape& shape) {
  StepList steps(shape);
  synchronise(steps, shape);
  steps.next_stage();
  steps.if_root_is_me();
  for (int32_t lane = 0; lane < shape.lanes(); ++lane) {
    const int32_t first = lane * shape.domains();
    steps.put(shape.neighbour(lane), source(first), dest(first), shape.domains());
  }
  for (int32_t lane = 0; lane < shape.lanes(); ++lane) steps.signal(shape.neighbour(lane));
  steps.if_root_in(shape.domain());
  if (shape.owns_lane()) steps.wait(ISOMEM_PEER_ROOT);
  steps.for_any_root();
  scatter_parts(steps, shape);
  gather_everywhere(steps, shape, true, [&](int32_t peer, int32_t first, int32_t count) {
    put_parts(steps, shape, peer, first, count);
  });
  return steps.finish(0, part_count(shape));
}

// A dissemination run backwards leaves each part reduced at one owner, so all get the same bits.
// A finished part overwrites no partial result still in use: all of those went into it.
Schedule direct_reduce(const Shape& shape) {
  StepList steps(shape);
  report_to_owners(steps, shape, shape.lanes());
  const Slice lane = part(shape, 0);
  if (shape.owns_lane()) reduce_in_domain(steps, shape, source(lane.index), lane, shape.domains());
  for (int32_t hop = longest_hop(shape); hop > 0; hop /= 2) {
    steps.next_stage();
    if (!shape.owns_lane()) continue;
    steps.signal(shape.lane_peer(hop));
    steps.wait(shape.lane_peer(-hop));
    for (int32_t next = 0; next < std::min(hop, shape.domains() - hop); ++next) {
      const Slice partial = part(shape, shape.domain() + next);
      steps.combine(shape.lane_peer(-hop), partial, partial);
    }
  }
  gather_everywhere(steps, shape, false, [&](int32_t peer, int32_t first, int32_t count) {
    put_parts(steps, shape, peer, first, count);
  });
  return steps.finish(0, part_count(shape));
}

// The same backward dissemination. Dest is too small for partial results, so scratch holds them.
Schedule direct_reducescatter(const Shape& shape) {
  StepList steps(shape);
  const std::vector<int32_t> starts = shape.lane_starts(shape.lane());
  report_to_owners(steps, shape, shape.lanes());
  const auto for_each_block = [&](auto visit) {
    for (int32_t domain = 0, sum = 0; domain < shape.domains(); ++domain) {
      for (int32_t index = shape.lane(); index < shape.size_of(domain); index += shape.lanes()) {
        visit(source(shape.member(domain, index)), scratch(sum++));
      }
    }
  };
  if (shape.owns_lane()) {
    for_each_block([&](Slice block, Slice sum) { reduce_in_domain(steps, shape, block, sum, 1); });
  }
  for (int32_t hop = longest_hop(shape); hop > 0; hop /= 2) {
    steps.next_stage();
    if (!shape.owns_lane()) continue;
    // Visits the sums that `receiver` gets in this round, and where each lands.
    const auto for_each_sum = [&](int32_t receiver, auto visit) {
      int32_t arrival = landing(shape, starts, receiver, hop);
      for (int32_t next = 0; next < std::min(hop, shape.domains() - hop); ++next) {
        const int32_t count = shape.lane_share(receiver + next, shape.lane());
        visit(scratch(starts[shape.wrap(receiver + next)]), scratch(arrival), count);
        arrival += count;
      }
    };
    for_each_sum(shape.wrap(shape.domain() + hop), [&](Slice sums, Slice arrival, int32_t count) {
      steps.put(shape.lane_peer(hop), sums, arrival, count);
    });
    steps.signal(shape.lane_peer(hop));
    steps.wait(shape.lane_peer(-hop));
    for_each_sum(shape.domain(), [&](Slice sums, Slice arrival, int32_t count) {
      steps.combine(shape.rank(), arrival, sums, count);
    });
  }
  hear_from_owners(steps, shape, shape.lanes());
  steps.get(shape.lane_peer(0),
            scratch(starts[shape.domain()] + shape.local_rank() / shape.lanes()), dest());

  const std::vector<int32_t> fullest_lane = shape.lane_starts(0);
  int32_t slices = 0;
  for (int32_t domain = 0; domain < shape.domains(); ++domain) {
    slices = std::max(slices, landing(shape, fullest_lane, domain, 0));
  }
  return steps.finish(slices);
}

Schedule direct_fcollect(const Shape& shape) {
  StepList steps(shape);
  // An owner's source may be the start of its dest, so it is moved before others may write there.
  if (shape.owns_lane()) steps.put(shape.rank(), source(), dest(shape.rank()));
  if (shape.largest_domain() > shape.lanes()) hear_from_owners(steps, shape, shape.lanes());
  if (!shape.owns_lane()) steps.put(shape.lane_peer(0), source(), dest(shape.rank()));
  report_to_owners(steps, shape, shape.lanes());
  // One hop tells every owner that will write this one's dest that it may.
  steps.next_stage();
  const int32_t longest = shape.owns_lane() ? longest_hop(shape) : 0;
  for (int32_t hop = longest; hop > 0; hop /= 2) steps.signal(shape.lane_peer(hop));
  for (int32_t hop = longest; hop > 0; hop /= 2) steps.wait(shape.lane_peer(-hop));
  gather_everywhere(steps, shape, false, [&](int32_t peer, int32_t first, int32_t count) {
    for (int32_t domain = first; domain < first + count; ++domain) {
      for (int32_t index = shape.lane(); index < shape.size_of(domain); index += shape.lanes()) {
        const Slice block = dest(shape.member(domain, index));
        steps.put(peer, block, block);
      }
    }
  });
  return steps.finish(0);
}

// Its own domain comes last, so that the network works during the local copies.
Schedule direct_alltoall(const Shape& shape) {
  StepList steps(shape);
  synchronise(steps, shape);
  for (int32_t domain = shape.domain() + 1; domain <= shape.domain() + shape.domains(); ++domain) {
    for (int32_t next = 0; next < shape.size_of(domain); ++next) {
      const int32_t peer =
          shape.member(domain, (shape.local_rank() + next) % shape.size_of(domain));
      steps.put(peer, source(peer), dest(shape.rank()));
    }
  }
  complete_and_synchronise(steps, shape);
  return steps.finish(0);
}

// The root's two buffers may start at one address, so here it moves its own block first, and in a
// scatter last.
Schedule direct_gather(const Shape& shape) {
  StepList steps(shape);
  steps.if_root_is_me();
  steps.put(shape.rank(), source(), dest(shape.rank()));
  spread_note(steps, shape, dest());
  steps.unless_root_is_me();
  steps.put(ISOMEM_PEER_ROOT, source(), dest(shape.rank()));
  steps.for_any_root();
  complete_and_synchronise(steps, shape);
  return steps.finish(0);
}

Schedule direct_scatter(const Shape& shape) {
  StepList steps(shape);
  spread_note(steps, shape, source());
  steps.unless_root_is_me();
  steps.get(ISOMEM_PEER_ROOT, source(shape.rank()), dest());
  steps.for_any_root();
  complete_and_synchronise(steps, shape);
  steps.if_root_is_me();
  steps.get(shape.rank(), source(shape.rank()), dest());
  return steps.finish(0);
}

}  // namespace isomem::team
