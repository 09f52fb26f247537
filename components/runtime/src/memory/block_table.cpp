#include "memory/block_table.hpp"

#include <fmt/core.h>

#include <isomem/support/services.hpp>
#include <utility>

namespace isomem::runtime {

BlockTable::BlockTable(const isomem_services& services, Memory& host, Memory* gpu)
    : services_(services),
      gpu_(gpu),
      on_host_(static_cast<isomem_block_table*>(host.allocate(sizeof *on_host_))) {
  if (gpu != nullptr) on_gpu_ = static_cast<isomem_block_table*>(gpu->allocate(sizeof *on_gpu_));
}

void BlockTable::publish() {
  const auto store = [](uint64_t& word, uint64_t value) {
    __atomic_store_n(&word, value, __ATOMIC_RELEASE);
  };
  const uint64_t version = on_host_->version + 1;
  isomem_block_list& list = on_host_->lists[version % 2];
  store(list.count, ends_.size());
  size_t listed = 0;
  if (ends_.size() <= ISOMEM_CHECKED_BLOCKS) {
    for (const auto& [begin, end] : ends_) {
      store(list.blocks[listed].begin, begin);
      store(list.blocks[listed++].end, end);
    }
  } else if (!std::exchange(has_warned_, true)) {
    support::log(
        services_, ISOMEM_LOG_WARN, "heap",
        fmt::format("NVSHMEM_CHECK does not check bounds while there are more than {} allocations",
                    int{ISOMEM_CHECKED_BLOCKS}));
  }
  store(on_host_->version, version);
  if (gpu_ == nullptr) return;
  gpu_->write(&on_gpu_->lists[version % 2], &list,
              offsetof(isomem_block_list, blocks) + listed * sizeof(isomem_block));
  gpu_->write(&on_gpu_->version, &version, sizeof version);
}

}  // namespace isomem::runtime
