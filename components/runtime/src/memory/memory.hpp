// A common interface to host and GPU memory, for the runtime's own tables.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <mutex>
#include <new>
#include <vector>

namespace isomem::runtime {

// All calls are thread-safe and synchronous.
class Memory {
 public:
  static constexpr uint64_t kAlignment = 256;

  virtual ~Memory() = default;

  // Returns zeroed memory, which is freed with this object.
  virtual void* allocate(uint64_t bytes) = 0;
  // `from` is host memory, or null for zeros.
  virtual void write(void* to, const void* from, uint64_t bytes) = 0;
  virtual void copy(void* to, const void* from, uint64_t bytes) = 0;

 protected:
  static uint64_t padded(uint64_t bytes) { return (bytes + kAlignment - 1) & ~(kAlignment - 1); }
};

class HostMemory final : public Memory {
 public:
  void* allocate(uint64_t bytes) override {
    Block block(std::aligned_alloc(kAlignment, padded(bytes)), std::free);
    if (!block) throw std::bad_alloc();
    std::memset(block.get(), 0, bytes);
    const std::lock_guard lock(mutex_);
    return blocks_.emplace_back(std::move(block)).get();
  }

  void write(void* to, const void* from, uint64_t bytes) override {
    if (from == nullptr) {
      std::memset(to, 0, bytes);
    } else {
      copy(to, from, bytes);
    }
  }

  void copy(void* to, const void* from, uint64_t bytes) override { std::memcpy(to, from, bytes); }

 private:
  using Block = std::unique_ptr<void, void (*)(void*)>;

  std::mutex mutex_;
  std::vector<Block> blocks_;
};

}  // namespace isomem::runtime
