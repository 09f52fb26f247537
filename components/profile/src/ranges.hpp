// NVTX ranges, for the groups of calls that NVSHMEM_NVTX names.
#pragma once

#include <isomem/component/profile.h>

namespace isomem::profile {

class Ranges {
 public:
  // It warns of what it does not understand if it `speaks`.
  Ranges(const isomem_services& services, bool speaks);

  bool is_on() const { return groups_ != 0; }
  // Whether it opened one, which the same thread must then close.
  bool open(const isomem_call& call) const;
  void close() const;

 private:
  uint32_t groups_ = 0;
  [[maybe_unused]] void* domain_ = nullptr;  // A build without CUDA has no NVTX.
};

}  // namespace isomem::profile
