// Bandwidth-optimal schedules for large collectives, which move data between users' buffers.
#include <bit>

#include "schedule/algorithms.hpp"
#include "schedule/patterns.hpp"

namespace isomem::team {
namespace {

// Broadcast and allreduce cut their vector into one part for each rail and domain.
int32_t part_count(const Shape& shape) { return shape.rails() * shape.domains(); }

Slice part(const Shape& shape, int32_t domain) {
  return dest(shape.rail() * shape.domains() + shape.wrap(domain));
}

void put_parts(StepList& steps, const Shape& shape, int32_t peer, int32_t first, int32_t count) {
  for (int32_t domain = first; domain < first + count; ++domain) {
    steps.put(peer, part(shape, domain), part(shape, domain));
  }
}

// Starts after this member, so that the rail owners do not all write to one PE at the same time.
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

enum class RootDomain { kNeedsParts, kHasAllParts };

// An allgather along each rail (Bruck's algorithm). `put(peer, first, count)` sends the parts of a
// run of domains. An owner forwards each run inside its domain while the network carries the next.
template <class Put>
void allgather_on_rails(StepList& steps, const Shape& shape, RootDomain root_domain, Put put) {
  int32_t forwarded = 0;
  const auto forward_in_domain = [&](int32_t held) {
    for_each_neighbour(
        shape, [&](int32_t peer) { put(peer, shape.domain() + forwarded, held - forwarded); });
    forwarded = held;
  };
  const auto send = [&](int32_t distance, int32_t count) {
    if (root_domain == RootDomain::kHasAllParts) {
      steps.if_root_in(shape.domain() + distance + 1, shape.domains() - 1);
    }
    put(shape.rail_peer(distance), shape.domain(), count);
  };
  disseminate(steps, shape, shape.rails(), 2, send, forward_in_domain);
  if (shape.owns_rail()) forward_in_domain(shape.domains());
  fan_out(steps, shape, shape.rails());
  if (shape.owns_rail() && shape.domains() > 1) steps.flush();
}

void allgather_parts(StepList& steps, const Shape& shape, RootDomain root_domain) {
  allgather_on_rails(steps, shape, root_domain, [&](int32_t peer, int32_t first, int32_t count) {
    put_parts(steps, shape, peer, first, count);
  });
}

// A binomial-tree scatter from the root's domain, after which each rail owner has its own part.
void scatter_parts(StepList& steps, const Shape& shape) {
  for (int32_t hop = longest_hop(shape); hop > 0; hop /= 2) {
    steps.next_stage();
    if (!shape.owns_rail()) continue;
    for (int32_t depth = 0; depth < shape.domains(); depth += hop) {
      steps.if_root_in(shape.domain() - depth);
      if (depth % (2 * hop) != 0) {
        steps.wait(shape.rail_peer(-hop));
      } else if (const int32_t count = std::min(hop, shape.domains() - depth - hop); count > 0) {
        put_parts(steps, shape, shape.rail_peer(hop), shape.domain() + hop, count);
        steps.signal(shape.rail_peer(hop));
      }
    }
    steps.for_any_root();
  }
}

// Reduces one slice over this domain. The member's own source is read first, as it may be dest.
void reduce_in_domain(StepList& steps, const Shape& shape, Slice from, Slice to, int32_t slices) {
  steps.reduce(shape.rank(), from, to, slices);
  for_each_neighbour(shape, [&](int32_t peer) { steps.combine(peer, from, to, slices); });
}

// Ends an alltoall, gather or scatter, whose blocks go straight to their only receiver.
void complete_and_synchronise(StepList& steps, const Shape& shape) {
  if (shape.domains() > 1) steps.quiet();
  synchronise(steps, shape);
}

// Tells every member that the root has entered the call, and where its buffer is.
void broadcast_root_offset(StepList& steps, const Shape& shape, Slice root_buffer) {
  broadcast_to_leaders(steps, shape,
                       [&](int32_t peer, Slice) { steps.send_root_offset(peer, root_buffer); });
  if (shape.local_rank() == 0) {
    for_each_neighbour(shape, [&](int32_t peer) { steps.send_root_offset(peer, root_buffer); });
  }
  fan_out(steps, shape, 1);
}

// In a reduce-scatter, a rail owner's scratch holds a partial sum for each member of its rail, and
// then a receive area for each round. This returns where `domain` receives the round of distance
// `hop`. `starts` comes from Shape::rail_starts.
int32_t receive_slice(const Shape& shape, const std::vector<int32_t>& starts, int32_t domain,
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

// A scatter and then an allgather (van de Geijn's algorithm), on all rails in parallel.
Schedule direct_broadcast(const Shape& shape) {
  StepList steps(shape);
  synchronise(steps, shape);
  steps.next_stage();
  steps.if_root_is_me();
  for (int32_t rail = 0; rail < shape.rails(); ++rail) {
    const int32_t first = rail * shape.domains();
    steps.put(shape.neighbour(rail), source(first), dest(first), shape.domains());
  }
  for (int32_t rail = 0; rail < shape.rails(); ++rail) steps.signal(shape.neighbour(rail));
  steps.if_root_in(shape.domain());
  if (shape.owns_rail()) steps.wait(ISOMEM_PEER_ROOT);
  steps.for_any_root();
  scatter_parts(steps, shape);
  allgather_parts(steps, shape, RootDomain::kHasAllParts);
  return steps.finish(0, part_count(shape));
}

// Allreduce as a reduce-scatter (a dissemination run backwards) and an allgather. One owner reduces
// each part, so all members get the same bits. The allgather may overwrite partial sums, because a
// part is final only after all of them have been read.
Schedule direct_reduce(const Shape& shape) {
  StepList steps(shape);
  fan_in(steps, shape, shape.rails());
  const Slice rail = part(shape, 0);
  if (shape.owns_rail()) reduce_in_domain(steps, shape, source(rail.index), rail, shape.domains());
  for (int32_t hop = longest_hop(shape); hop > 0; hop /= 2) {
    steps.next_stage();
    if (!shape.owns_rail()) continue;
    steps.signal(shape.rail_peer(hop));
    steps.wait(shape.rail_peer(-hop));
    for (int32_t next = 0; next < std::min(hop, shape.domains() - hop); ++next) {
      const Slice partial = part(shape, shape.domain() + next);
      steps.combine(shape.rail_peer(-hop), partial, partial);
    }
  }
  allgather_parts(steps, shape, RootDomain::kNeedsParts);
  return steps.finish(0, part_count(shape));
}

// The same reduce-scatter as above. Dest is too small for the partial sums, so scratch holds them.
Schedule direct_reducescatter(const Shape& shape) {
  StepList steps(shape);
  const std::vector<int32_t> starts = shape.rail_starts(shape.rail());
  fan_in(steps, shape, shape.rails());
  const auto for_each_block = [&](auto visit) {
    for (int32_t domain = 0, sum = 0; domain < shape.domains(); ++domain) {
      for (int32_t index = shape.rail(); index < shape.size_of(domain); index += shape.rails()) {
        visit(source(shape.member(domain, index)), scratch(sum++));
      }
    }
  };
  if (shape.owns_rail()) {
    for_each_block([&](Slice block, Slice sum) { reduce_in_domain(steps, shape, block, sum, 1); });
  }
  for (int32_t hop = longest_hop(shape); hop > 0; hop /= 2) {
    steps.next_stage();
    if (!shape.owns_rail()) continue;
    // Visits the partial sums that `receiver` gets in this round, each with its receive area.
    const auto for_each_sum = [&](int32_t receiver, auto visit) {
      int32_t arrival = receive_slice(shape, starts, receiver, hop);
      for (int32_t next = 0; next < std::min(hop, shape.domains() - hop); ++next) {
        const int32_t count = shape.rail_share(receiver + next, shape.rail());
        visit(scratch(starts[shape.wrap(receiver + next)]), scratch(arrival), count);
        arrival += count;
      }
    };
    for_each_sum(shape.wrap(shape.domain() + hop), [&](Slice sums, Slice arrival, int32_t count) {
      steps.put(shape.rail_peer(hop), sums, arrival, count);
    });
    steps.signal(shape.rail_peer(hop));
    steps.wait(shape.rail_peer(-hop));
    for_each_sum(shape.domain(), [&](Slice sums, Slice arrival, int32_t count) {
      steps.combine(shape.rank(), arrival, sums, count);
    });
  }
  fan_out(steps, shape, shape.rails());
  steps.get(shape.rail_peer(0),
            scratch(starts[shape.domain()] + shape.local_rank() / shape.rails()), dest());

  const std::vector<int32_t> fullest_rail = shape.rail_starts(0);
  int32_t slices = 0;
  for (int32_t domain = 0; domain < shape.domains(); ++domain) {
    slices = std::max(slices, receive_slice(shape, fullest_rail, domain, 0));
  }
  return steps.finish(slices);
}

Schedule direct_fcollect(const Shape& shape) {
  StepList steps(shape);
  // In place, an owner's source is the start of its dest. Move it before others write there.
  if (shape.owns_rail()) steps.put(shape.rank(), source(), dest(shape.rank()));
  if (shape.largest_domain() > shape.rails()) fan_out(steps, shape, shape.rails());
  if (!shape.owns_rail()) steps.put(shape.rail_peer(0), source(), dest(shape.rank()));
  fan_in(steps, shape, shape.rails());
  // Tell the owners that will write to this member's dest that it is ready.
  steps.next_stage();
  const int32_t longest = shape.owns_rail() ? longest_hop(shape) : 0;
  for (int32_t hop = longest; hop > 0; hop /= 2) steps.signal(shape.rail_peer(hop));
  for (int32_t hop = longest; hop > 0; hop /= 2) steps.wait(shape.rail_peer(-hop));
  allgather_on_rails(steps, shape, RootDomain::kNeedsParts,
                     [&](int32_t peer, int32_t first, int32_t count) {
                       for (int32_t domain = first; domain < first + count; ++domain) {
                         for (int32_t index = shape.rail(); index < shape.size_of(domain);
                              index += shape.rails()) {
                           const Slice block = dest(shape.member(domain, index));
                           steps.put(peer, block, block);
                         }
                       }
                     });
  return steps.finish(0);
}

// The member's own domain comes last, so that the local copies overlap the network transfers.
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

// The root's source and dest may start at the same address. The root therefore copies its own block
// first in a gather, and last in a scatter.
Schedule direct_gather(const Shape& shape) {
  StepList steps(shape);
  steps.if_root_is_me();
  steps.put(shape.rank(), source(), dest(shape.rank()));
  broadcast_root_offset(steps, shape, dest());
  steps.unless_root_is_me();
  steps.put(ISOMEM_PEER_ROOT, source(), dest(shape.rank()));
  steps.for_any_root();
  complete_and_synchronise(steps, shape);
  return steps.finish(0);
}

Schedule direct_scatter(const Shape& shape) {
  StepList steps(shape);
  broadcast_root_offset(steps, shape, source());
  steps.unless_root_is_me();
  steps.get(ISOMEM_PEER_ROOT, source(shape.rank()), dest());
  steps.for_any_root();
  complete_and_synchronise(steps, shape);
  steps.if_root_is_me();
  steps.get(shape.rank(), source(shape.rank()), dest());
  return steps.finish(0);
}

}  // namespace isomem::team
