// The buffers, tables and counters that the traffic to all peers shares.
#pragma once

#include <vector>

#include "engine/request.hpp"
#include "memory/buffer_pool.hpp"
#include "memory/local_memory.hpp"
#include "memory/regions.hpp"

namespace isomem::proxy {

struct Resources {
  Transport& transport;
  Regions& regions;
  BufferPool& buffers;
  LocalMemory& memory;
  int32_t my_pe;

  uint32_t created_queues = 0;
  uint64_t queued_tasks = 0;
  // The work batched since the last send: its bytes, plus kBacklogPerOperation for each operation.
  uint64_t backlog = 0;
  // Waiters to notify once the GPU copies that they depend on have finished.
  std::vector<Waiter*> finished;

  static Waiter* add_ref(Waiter* waiter) {
    if (waiter != nullptr) ++waiter->references;
    return waiter;
  }
  void release(Waiter* waiter, const Error* failure = nullptr) {
    if (waiter == nullptr) return;
    if (failure != nullptr) waiter->failure = failure;
    if (--waiter->references == 0) finished.push_back(waiter);
  }
};

// What an operation or a queued task adds to `backlog`, besides its bytes.
inline constexpr uint64_t kBacklogPerOperation = 512;

}  // namespace isomem::proxy
