// One PE's heap for tests, through the C interface.
#pragma once

#include <gtest/gtest.h>
#include <isomem/abi/heap.h>

#include <isomem/support/agreement.hpp>
#include <string>
#include <vector>

#include "../src/units.hpp"

namespace isomem::heap {

// Returns the error that `body` throws, or one with the status ISOMEM_OK.
template <class Body>
support::Error failure_of(Body&& body) {
  isomem_error error{};
  const isomem_status status = support::to_status(&error, body);
  return {status, error.message};
}

inline void expect_error(const support::Error& error, isomem_status status,
                         const std::vector<std::string>& phrases) {
  const std::string message = error.what();
  EXPECT_EQ(error.status(), status) << message;
  for (const std::string& phrase : phrases) {
    EXPECT_NE(message.find(phrase), std::string::npos) << phrase << " is not in: " << message;
  }
}

inline void barrier(const isomem_group& group) { support::allgather(group, 0); }

class TestHeap {
 public:
  // By default it may grow to 256 MiB, and all PEs map each other.
  explicit TestHeap(const isomem_job& job, isomem_heap_config config = {}) : world(*job.world) {
    const std::vector<int32_t> one_domain(world.count);
    config.size = sizeof config;
    config.job = &job;
    if (config.max_bytes == 0) config.max_bytes = 256 * kMiB;
    if (config.domains == nullptr) config.domains = one_domain.data();
    support::check(isomem_heap_create, &config, &handle);
    isomem_heap_get_layout(handle, &layout);
  }
  TestHeap(const TestHeap&) = delete;
  TestHeap& operator=(const TestHeap&) = delete;
  ~TestHeap() { isomem_heap_destroy(handle); }

  char* allocate(uint64_t bytes, uint64_t alignment = 0) {
    void* block = nullptr;
    support::check(isomem_heap_allocate, handle, &world, bytes, alignment, &block);
    return static_cast<char*>(block);
  }
  bool resize(void* block, uint64_t bytes) {
    int resized = 0;
    support::check(isomem_heap_resize, handle, &world, block, bytes, &resized);
    return resized != 0;
  }
  void free(void* block) { support::check(isomem_heap_free, handle, block); }
  std::pair<void*, uint64_t> find(const void* address) const {
    std::pair<void*, uint64_t> found;
    support::check(isomem_heap_find, handle, address, &found.first, &found.second);
    return found;
  }
  void commit(const isomem_group& group, uint64_t offset, uint64_t bytes) {
    support::check(isomem_heap_commit, handle, &group, offset, bytes);
  }

  char* at(uint64_t offset, int32_t pe) const {
    return static_cast<char*>(isomem_heap_address(handle, offset, pe));
  }
  uint64_t offset(const char* block) const { return block - layout.base; }
  uint64_t committed() const { return __atomic_load_n(layout.committed_bytes, __ATOMIC_ACQUIRE); }

  // Collective. Each member writes a byte at `offset` of its own heap, and checks every other
  // member's.
  void expect_shared(const isomem_group& group, uint64_t offset) const {
    const auto mark = [&](int32_t pe) { return static_cast<char>(pe + 1 + offset % 53); };
    *at(offset, world.rank) = mark(world.rank);
    barrier(group);
    for (int32_t rank = 0; rank < group.count; ++rank) {
      EXPECT_EQ(*at(offset, group.pes[rank]), mark(group.pes[rank])) << "PE " << group.pes[rank];
    }
    barrier(group);
  }

  const isomem_group& world;
  isomem_heap* handle = nullptr;
  isomem_heap_layout layout{sizeof(isomem_heap_layout)};
};

}  // namespace isomem::heap
