// The cases for the collectives that move or reduce data.
#include <fmt/core.h>

#include <algorithm>

#include "cases/cases.hpp"

namespace conformance {
namespace {

// The source and the expected result of one call on each member, in blocks of `count` elements.
struct Model {
  const Function& f;
  int members;
  int root;
  size_t count;

  bool reduces() const { return f.op == Op::kReduce || f.op == Op::kReduceScatter; }
  bool source_has_slices() const {
    return f.op == Op::kScatter || f.op == Op::kAlltoall || f.op == Op::kReduceScatter;
  }
  bool dest_has_slices() const {
    return f.op == Op::kGather || f.op == Op::kAlltoall || f.op == Op::kFcollect;
  }
  size_t block_bytes() const { return count * f.type.bytes; }

  Bytes block(uint64_t seed, int from, int slice) const {
    return reduces() ? reduction_operands(f, mix(seed, slice), from, members, count)
                     : noise(mix(seed, slice, from), block_bytes());
  }

  Bytes source(uint64_t seed, int rank) const {
    Bytes all = block(seed, rank, 0);
    for (int slice = 1; source_has_slices() && slice < members; ++slice) {
      const Bytes next = block(seed, rank, slice);
      all.insert(all.end(), next.begin(), next.end());
    }
    return all;
  }

  Bytes result(uint64_t seed, int rank) const {
    const int slice = source_has_slices() ? rank : 0;
    if (reduces()) return reduction_result(f, mix(seed, slice), members, count);
    if (!dest_has_slices()) return block(seed, root, slice);
    Bytes all;
    for (int from = 0; from < members && (f.op != Op::kGather || rank == root); ++from) {
      const Bytes next = block(seed, from, slice);
      all.insert(all.end(), next.begin(), next.end());
    }
    return all;
  }
};

std::string describe(const Team& team, const CollectiveCase& e) {
  constexpr const char* kOverlaps[] = {"", ", dest == source", ", in its own slice"};
  return fmt::format("{} elements, team {}, dest +{}, source +{}{}, {} rounds{}", e.count,
                     team.name, e.dest_shift, e.source_shift,
                     kOverlaps[static_cast<int>(e.overlap)], e.rounds,
                     e.graphs ? " with graphs" : "");
}

// Symmetric buffers must be alike on PEs whose teams differ in size, so they are sized for all PEs.
Plan lay_out(Batch& batch, const Model& model, int rank, const CollectiveCase& e) {
  const bool strided = model.f.variant == Variant::kStrided;
  Plan plan{.dest_stride = strided ? static_cast<ptrdiff_t>(e.dest_stride) : 1,
            .source_stride = strided ? static_cast<ptrdiff_t>(e.source_stride) : 1,
            .count = e.count,
            .pe = model.root};
  const auto room = [&](bool sliced, size_t stride) {
    return model.block_bytes() * stride * (sliced ? pe_count() : 1);
  };
  const size_t dest_room = room(model.dest_has_slices(), plan.dest_stride);
  const size_t source_room = room(model.source_has_slices(), plan.source_stride);
  if (e.overlap == Overlap::kApart) {
    plan.dest = batch.buffer(Space::kSymmetric, dest_room, e.dest_shift);
    plan.source = batch.buffer(Space::kSymmetric, source_room, e.source_shift);
    return plan;
  }
  plan.dest = plan.source =
      batch.buffer(Space::kSymmetric, std::max(dest_room, source_room), e.dest_shift);
  if (e.overlap == Overlap::kOwnSlice && model.dest_has_slices() != model.source_has_slices()) {
    Buffer& smaller = model.dest_has_slices() ? plan.source : plan.dest;
    smaller = smaller + std::max(rank, 0) * model.block_bytes();
  }
  return plan;
}

}  // namespace

void add_collective(Batch& batch, const Function& f, const Team& team, const CollectiveCase& e) {
  const uint64_t seed = batch.begin(f, describe(team, e));
  const Model model{f, team.size(), static_cast<int>(seed % team.size()), e.count};
  const int rank = team.rank();
  const Plan buffers = lay_out(batch, model, rank, e);
  if (rank < 0) return;

  Plan plan = buffers;
  plan.team = team.handle;
  if (e.null_if_ignored && rank != model.root) {
    if (f.op == Op::kGather) plan.dest = {};
    if (f.op == Op::kScatter) plan.source = {};
  }
  const bool in_place = e.overlap != Overlap::kApart;
  const size_t width = f.type.bytes;
  Bytes gaps;  // What lies between the elements of a strided dest.
  if (f.variant == Variant::kStrided) {
    gaps = noise(mix(seed, rank), model.block_bytes() * team.size() * plan.dest_stride);
    batch.set(buffers.dest, gaps);
  }

  for (int round = 0; round < e.rounds; ++round) {
    const uint64_t round_seed = mix(seed, round);
    const auto sometimes_fall_behind = [&](int salt) {
      const uint64_t random = mix(round_seed, rank, salt);
      if (e.rounds > 1 && random % (2 * team.size()) == 0) batch.delay(f.form, 5 + random % 61);
    };
    Bytes source = model.source(round_seed, rank);
    Bytes result = model.result(round_seed, rank);
    if (f.variant == Variant::kStrided) {
      source = with_stride(source, width, plan.source_stride, in_place ? gaps : Bytes());
      result = with_stride(result, width, plan.dest_stride, in_place ? source : gaps);
    }
    if (e.rounds == 1) {
      batch.set(buffers.source, source);
    } else {
      batch.overwrite(f.form, buffers.source, source);
    }
    sometimes_fall_behind(1);
    if (e.graphs && round % 3 != 1) batch.setting.graph = static_cast<int>(seed >> 33);
    batch.call(f, plan);
    batch.setting.graph = kNoGraph;
    sometimes_fall_behind(2);
    if (e.rounds == 1) {
      batch.expect(buffers.dest, result);
    } else {
      batch.expect_now(f.form, buffers.dest, result);
    }
  }

  if (in_place && f.op == Op::kReduceScatter) {  // The rest of its source is unspecified.
    const size_t before = buffers.dest.offset - buffers.source.offset;
    batch.ignore(buffers.source, before);
    batch.ignore(buffers.dest + model.block_bytes(),
                 model.block_bytes() * (team.size() - 1) - before);
  }
}

}  // namespace conformance
