// A free list for teams' tables, since isomem_team_memory can allocate but cannot free.
#pragma once

#include <isomem/component/team.h>

#include <algorithm>
#include <bit>
#include <isomem/support/error.hpp>
#include <map>
#include <memory>
#include <mutex>

namespace isomem::team {

class TablePool {
  struct Releaser {
    TablePool* pool;
    uint64_t bytes;
    void operator()(char* table) const {
      const std::lock_guard lock(pool->mutex_);
      pool->spare_.emplace(bytes, table);
    }
  };

 public:
  using Table = std::unique_ptr<char, Releaser>;

  explicit TablePool(const isomem_team_memory& memory) : interface_(memory) {}

  Table take(uint64_t wanted) {
    constexpr uint64_t kMinBytes = 256;
    const uint64_t bytes = std::bit_ceil(std::max(wanted, kMinBytes));
    const std::lock_guard lock(mutex_);
    void* table = nullptr;
    if (const auto spare = spare_.extract(bytes)) {
      table = spare.mapped();
    } else {
      support::check(interface_.allocate, interface_.context, bytes, &table);
    }
    return {static_cast<char*>(table), {this, bytes}};
  }

 private:
  const isomem_team_memory& interface_;
  std::mutex mutex_;
  std::multimap<uint64_t, char*> spare_;
};

}  // namespace isomem::team
