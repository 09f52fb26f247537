// What lets a NIC and the threads that drive it share memory. This one is for the CPU's threads.
#pragma once

#include <isomem/abi/heap.h>

#include <memory>
#include <vector>

namespace isomem::ibgda {

class Bridge {
 public:
  virtual ~Bridge() = default;

  // Zeroed host memory, which lasts as long as this object. No two blocks share a cache line.
  void* allocate(size_t bytes, size_t alignment = 1);
  bool owns(const void* address) const;

  // The address of a NIC's page for those threads, for as long as it is held; or null.
  virtual std::shared_ptr<char> map_page(char* page) {
    return {page, [](char*) {}};
  }
  // A descriptor for the caller to close, or -1.
  virtual int export_dmabuf(const isomem_region&) { return -1; }

 protected:
  // Not copied on write after a fork, which would part them from the NIC.
  virtual std::shared_ptr<void> allocate_pages(size_t bytes);

 private:
  struct Arena {
    std::shared_ptr<void> pages;
    size_t bytes;
  };

  std::vector<Arena> arenas_;
  void* free_ = nullptr;
  size_t free_bytes_ = 0;
};

// For the kernels of a context. Throws if they cannot use a NIC on a heap in that memory.
std::unique_ptr<Bridge> open_cuda_bridge(void* context, int32_t heap_memory);

}  // namespace isomem::ibgda
