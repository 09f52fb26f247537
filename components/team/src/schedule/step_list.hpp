// Builds one member's schedule step by step, and folds regular runs into single repeated steps.
#pragma once

#include <isomem/abi/schedule.h>

#include <vector>

#include "schedule/shape.hpp"

namespace isomem::team {

struct Slice {
  uint8_t buffer;
  int32_t index;
};

inline Slice source(int32_t index = 0) { return {ISOMEM_BUFFER_SOURCE, index}; }
inline Slice dest(int32_t index = 0) { return {ISOMEM_BUFFER_DEST, index}; }
inline Slice scratch(int32_t index = 0) { return {ISOMEM_BUFFER_SCRATCH, index}; }

struct Schedule {
  std::vector<isomem_step> steps;
  int32_t scratch_slices = 0;  // The most that any member uses.
  int32_t parts = 0;
};

class StepList {
 public:
  explicit StepList(const Shape& shape) : shape_(shape), root_count_(shape.size()) {}

  // A wait matches the signal of the same stage, so all members must call this equally often.
  void next_stage() { ++stage_; }

  void signal(int32_t peer) { add(ISOMEM_STEP_SIGNAL, peer); }
  void send_root_offset(int32_t peer, Slice root_buffer) {
    add(ISOMEM_STEP_ROOT_OFFSET, peer, root_buffer);
  }
  void wait(int32_t peer) { add(ISOMEM_STEP_WAIT, peer); }
  void flush() { add(ISOMEM_STEP_FLUSH, shape_.rank()); }
  void quiet() { add(ISOMEM_STEP_QUIET, shape_.rank()); }
  void put(int32_t peer, Slice from, Slice to, int32_t slices = 1) {
    add(ISOMEM_STEP_PUT, peer, from, to, slices);
  }
  void get(int32_t peer, Slice from, Slice to, int32_t slices = 1) {
    add(ISOMEM_STEP_GET, peer, from, to, slices);
  }
  // `reduce` starts a reduction in `to`, and `combine` adds to it.
  void reduce(int32_t peer, Slice from, Slice to, int32_t slices = 1) {
    add(ISOMEM_STEP_REDUCE, peer, from, to, slices);
  }
  void combine(int32_t peer, Slice from, Slice to, int32_t slices = 1) {
    add(ISOMEM_STEP_COMBINE, peer, from, to, slices);
  }

  // The root is known only at run time. These make the following steps conditional on it.
  void if_root_is_me() { if_root_among(shape_.position(), 1); }
  void unless_root_is_me() { if_root_among(shape_.position() + 1, shape_.size() - 1); }
  void if_root_in(int32_t first_domain, int32_t domains = 1);
  void for_any_root() { if_root_among(0, shape_.size()); }

  Schedule finish(int32_t scratch_slices, int32_t parts = 0) const;

 private:
  void if_root_among(int32_t first_position, int32_t count) {
    root_first_ = first_position % shape_.size();
    root_count_ = count;
  }
  void add(uint8_t kind, int32_t peer, Slice from = {}, Slice to = {}, int32_t slices = 0);

  const Shape& shape_;
  std::vector<isomem_step> steps_;
  uint8_t stage_ = 0;
  int32_t root_first_ = 0;
  int32_t root_count_;
};

}  // namespace isomem::team
