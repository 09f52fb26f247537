#include "schedule/step_list.hpp"

namespace isomem::team {
namespace {

bool same_kind_of_operands(const isomem_step& a, const isomem_step& b) {
  return a.stage == b.stage && a.from_buffer == b.from_buffer && a.to_buffer == b.to_buffer &&
         a.root_first == b.root_first && a.root_count == b.root_count;
}

// Extends `last` to cover `next`, if `next` moves the slices that directly follow.
bool fold_slices(isomem_step& last, const isomem_step& next) {
  if (next.kind != last.kind || !same_kind_of_operands(last, next) || next.slices == 0 ||
      next.peer != last.peer || next.from != last.from + last.slices ||
      next.to != last.to + last.slices) {
    return false;
  }
  last.slices += next.slices;
  return true;
}

// Adds one repeat to `last`, if that has the same effect as `next`.
bool fold_repeat(isomem_step& last, const isomem_step& next) {
  const bool continues = last.kind >= ISOMEM_STEP_REDUCE
                             ? next.kind == ISOMEM_STEP_COMBINE && next.to == last.to
                             : next.kind == last.kind;
  if (!continues || !same_kind_of_operands(last, next) || next.slices != last.slices ||
      last.peer == ISOMEM_PEER_ROOT || next.peer == ISOMEM_PEER_ROOT) {
    return false;
  }
  if (last.repeats == 1) {
    last.peer_step = next.peer - last.peer;
    last.from_step = next.from - last.from;
    last.to_step = next.to - last.to;
  } else if (next.peer != last.peer + last.repeats * last.peer_step ||
             next.from != last.from + last.repeats * last.from_step ||
             next.to != last.to + last.repeats * last.to_step) {
    return false;
  }
  ++last.repeats;
  return true;
}

}  // namespace

void StepList::if_root_in(int32_t first_domain, int32_t domains) {
  int32_t members = 0;
  for (int32_t next = 0; next < domains; ++next) members += shape_.size_of(first_domain + next);
  if_root_among(shape_.start_of(first_domain), members);
}

void StepList::add(uint8_t kind, int32_t peer, Slice from, Slice to, int32_t slices) {
  const bool is_synchronisation = kind <= ISOMEM_STEP_WAIT;
  if (is_synchronisation && peer == shape_.rank()) return;
  const bool copies_to_itself =
      peer == shape_.rank() && from.buffer == to.buffer && from.index == to.index;
  if (slices > 0 && copies_to_itself) return;
  const isomem_step step{.kind = kind,
                         .stage = stage_,
                         .from_buffer = from.buffer,
                         .to_buffer = to.buffer,
                         .peer = peer,
                         .from = from.index,
                         .to = to.index,
                         .slices = slices,
                         .repeats = 1,
                         .root_first = root_first_,
                         .root_count = root_count_};
  if (steps_.empty() || !fold_slices(steps_.back(), step)) steps_.push_back(step);
}

Schedule StepList::finish(int32_t scratch_slices, int32_t parts) const {
  Schedule schedule{{}, scratch_slices, parts};
  for (const isomem_step& step : steps_) {
    if (schedule.steps.empty() || !fold_repeat(schedule.steps.back(), step)) {
      schedule.steps.push_back(step);
    }
  }
  return schedule;
}

}  // namespace isomem::team
