// The table of live allocations in which the host and kernels check bounds for NVSHMEM_CHECK.
#pragma once

#include <isomem/abi/services.h>
#include <isomem/abi/state.h>

#include <map>

#include "memory/memory.hpp"

namespace isomem::runtime {

class BlockTable {
 public:
  // `gpu` may be null.
  BlockTable(const isomem_services& services, Memory& host, Memory* gpu);

  const isomem_block_table* for_host() const { return on_host_; }
  const isomem_block_table* for_gpu() const { return on_gpu_; }

  // Changes take effect at publish(). Offsets are from the heap's base.
  void add(uint64_t offset, uint64_t bytes) { ends_[offset] = offset + bytes; }
  void remove(uint64_t offset) { ends_.erase(offset); }
  void publish();

 private:
  const isomem_services& services_;
  Memory* gpu_;
  isomem_block_table* on_host_;
  isomem_block_table* on_gpu_ = nullptr;
  std::map<uint64_t, uint64_t> ends_;
  bool has_warned_ = false;
};

}  // namespace isomem::runtime
