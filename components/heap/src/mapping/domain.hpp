// The set of PEs whose heaps this PE maps, including itself.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace isomem::heap {

// Members are numbered in rank order. That number is the slot of their heap in the address space.
class Domain {
 public:
  Domain(const int32_t* domains, int32_t pes, int32_t me) : me_(me), slots_(pes, kNoSlot) {
    for (int32_t pe = 0; pe < pes; ++pe) {
      if (domains[pe] == domains[me]) slots_[pe] = size_++;
    }
  }

  int32_t me() const { return me_; }
  int32_t size() const { return size_; }
  int32_t slot(int32_t pe) const { return slots_[pe]; }
  bool has(int32_t pe) const {
    return static_cast<size_t>(pe) < slots_.size() && slots_[pe] != kNoSlot;
  }

 private:
  static constexpr int32_t kNoSlot = -1;

  int32_t me_;
  int32_t size_ = 0;
  std::vector<int32_t> slots_;
};

}  // namespace isomem::heap
