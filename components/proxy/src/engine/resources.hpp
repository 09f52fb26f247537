// What one PE's traffic with all of its peers shares.
#pragma once

#include <vector>

#include "engine/request.hpp"
#include "memory/buffers.hpp"
#include "memory/memory.hpp"
#include "memory/regions.hpp"

namespace isomem::proxy {

struct Resources {
  Link& link;
  Regions& regions;
  Buffers& buffers;
  Memory& memory;
  int32_t my_pe;

  uint32_t created_queues = 0;
  uint64_t queued_tasks = 0;
  // What has gathered since the transport was last given work: bytes, and a share for each piece.
  uint64_t backlog = 0;
  // Waiters to be told as soon as the copies that they depend on have finished.
  std::vector<Waiter*> finished;

  static Waiter* hold(Waiter* waiter) {
    if (waiter != nullptr) ++waiter->holds;
    return waiter;
  }
  void release(Waiter* waiter, const Error* failure = nullptr) {
    if (waiter == nullptr) return;
    if (failure != nullptr) waiter->failure = failure;
    if (--waiter->holds == 0) finished.push_back(waiter);
  }
};

// The share of `backlog` for an operation or a queued task.
inline constexpr uint64_t kBacklogOfPiece = 512;

}  // namespace isomem::proxy
