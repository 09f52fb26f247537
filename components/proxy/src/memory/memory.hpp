// Reads and writes this PE's memory, be it the host's or the GPU's.
#pragma once

#include "memory/atomics.hpp"
#include "memory/device.hpp"

namespace isomem::proxy {

// Accesses take effect in the order of the calls. Those to the GPU may do so as late as finish().
class Memory {
 public:
  explicit Memory(Device* device);

  // With a `width`, each element lands in one piece, with release. `from` is free on return.
  void write(Location to, const char* from, uint64_t bytes, unsigned width = 0);
  // If `from` is on the GPU, `to` is pinned.
  void read(char* to, Location from, uint64_t bytes);
  // Gives the old value.
  uint64_t apply(Location word, const Atomic& atomic);

  void finish() {
    if (unfinished_) finish_on_device();
  }

 private:
  // Keeps the word of the last atomic, so that a run on one counter costs one copy each way.
  struct HeldWord {
    char* address = nullptr;
    unsigned width = 0;
    uint64_t value = 0;
    bool changed = false;
  };

  char* stage(uint64_t bytes);
  void upload(char* to, const char* from, uint64_t bytes);
  void put_back_word();
  void finish_on_device();

  Device* device_;
  char* staging_ = nullptr;
  uint64_t staged_ = 0;
  HeldWord held_;
  bool unfinished_ = false;
};

}  // namespace isomem::proxy
