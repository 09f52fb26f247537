// NVTX ranges, for the groups of calls that NVSHMEM_NVTX names.
#pragma once

#include <isomem/component/profile.h>

namespace isomem::profile {

class NvtxRanges {
 public:
  explicit NvtxRanges(const isomem_runtime_view& view);

  bool is_on() const { return groups_ != 0; }
  // Returns whether it opened a range, which the same thread must then close.
  bool open(const isomem_call& call) const;
  void close() const;

 private:
  uint32_t groups_ = 0;                      // One bit for each enabled group.
  [[maybe_unused]] void* domain_ = nullptr;  // A build without CUDA has no NVTX.
};

}  // namespace isomem::profile
