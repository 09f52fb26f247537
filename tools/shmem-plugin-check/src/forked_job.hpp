// Runs one check on freshly forked PEs, so that a crash or a hang is that check's failure alone.
#pragma once

#include <sys/mman.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <new>

#include "report.hpp"

namespace isomem::check {

constexpr int kPes = 3;

// One T that forked processes share.
template <class T>
std::shared_ptr<T> allocate_shared_memory() {
  void* memory = mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return {new (memory) T, [](T* done) { munmap(done, sizeof(T)); }};
}

// Ends a PE at once, as a crash would, and without failing the check.
[[noreturn]] void exit_abruptly();

// Sleeps a little. `turn` counts the polls of a wait that have found nothing to do.
void backoff(unsigned turn);

// Runs `body` on each PE. The first exception on any PE ends them all, and is the outcome.
Outcome run_forked(std::chrono::seconds limit, const std::function<void(int rank)>& body);

}  // namespace isomem::check
