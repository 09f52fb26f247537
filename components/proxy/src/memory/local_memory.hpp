// Reads and writes this PE's own memory, on the host or on the GPU.
#pragma once

#include <atomic>

#include "memory/atomics.hpp"
#include "memory/device.hpp"

namespace isomem::proxy {

// Accesses take effect in the order of the calls. Those to GPU memory are asynchronous, and are
// complete only after finish().
class LocalMemory {
 public:
  explicit LocalMemory(Device* device);

  // If `width` is not zero, each element of that size is stored atomically, with release order.
  // `from` may be reused on return.
  void write(Location to, const char* from, uint64_t bytes, unsigned width = 0);
  // If `from` is GPU memory, `to` must be pinned.
  void read(char* to, Location from, uint64_t bytes);
  // Returns the old value.
  uint64_t apply(Location word, const Atomic& atomic);

  void finish() {
    if (unfinished_) finish_on_device();
  }

  // Counts each entry into a copy call of the Device and each return, so it is odd during a call.
  // Any thread may read it.
  const std::atomic<uint64_t>& copy_calls() const { return copy_calls_; }

 private:
  // The GPU word of the last atomic, so that a run of atomics on it costs one copy each way.
  struct CachedWord {
    char* address = nullptr;
    unsigned width = 0;
    uint64_t value = 0;
    bool changed = false;
  };

  char* stage(uint64_t bytes);
  void upload(char* to, const char* from, uint64_t bytes);
  void write_back_word();
  void finish_on_device();

  Device* device_;
  char* staging_ = nullptr;
  uint64_t staged_ = 0;
  CachedWord cached_;
  bool unfinished_ = false;
  std::atomic<uint64_t> copy_calls_ = 0;
};

}  // namespace isomem::proxy
