// Memory for teams' tables. A side never takes memory back, so it is kept here for the next team.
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
  struct GiveBack {
    TablePool* pool;
    uint64_t bytes;
    void operator()(char* table) const {
      const std::lock_guard lock(pool->mutex_);
      pool->spare_.emplace(bytes, table);
    }
  };

 public:
  using Table = std::unique_ptr<char, GiveBack>;

  explicit TablePool(const isomem_team_memory& side) : side_(side) {}

  Table take(uint64_t wanted) {
    constexpr uint64_t kMinBytes = 256;
    const uint64_t bytes = std::bit_ceil(std::max(wanted, kMinBytes));
    const std::lock_guard lock(mutex_);
    void* table = nullptr;
    if (const auto spare = spare_.extract(bytes)) {
      table = spare.mapped();
    } else {
      support::check(side_.allocate, side_.context, bytes, &table);
    }
    return {static_cast<char*>(table), {this, bytes}};
  }

 private:
  const isomem_team_memory& side_;
  std::mutex mutex_;
  std::multimap<uint64_t, char*> spare_;
};

}  // namespace isomem::team
