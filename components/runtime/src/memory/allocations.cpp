#include "memory/allocations.hpp"

#include <algorithm>
#include <isomem/support/agreement.hpp>
#include <isomem/support/pe_names.hpp>

namespace isomem::runtime {
namespace {

std::string describe_request(const AllocationRequest& request) {
  const std::string bytes = std::to_string(request.bytes);
  if (request.offset == AllocationRequest::kNoBlock) {
    if (request.is_buffer != 0) return "registered a buffer of " + bytes + " bytes";
    return "asked for " + bytes + (request.zeroed != 0 ? " zeroed bytes" : " bytes") +
           (request.alignment > 1 ? " aligned to " + std::to_string(request.alignment) : "");
  }
  const std::string block = request.offset == AllocationRequest::kOutsideHeap
                                ? "an address outside the symmetric heap"
                                : "the block at heap offset " + std::to_string(request.offset);
  if (request.is_buffer != 0) return "unregistered " + bytes + " bytes of " + block;
  return request.bytes == 0 ? "freed " + block : "resized " + block + " to " + bytes + " bytes";
}

}  // namespace

std::string describe_asymmetry(const std::vector<AllocationRequest>& requests) {
  constexpr size_t kMaxShown = 6;
  std::vector<AllocationRequest> shown;
  std::string text = "the PEs' arguments differ: ";
  for (const AllocationRequest& request : requests) {
    if (std::ranges::find(shown, request) != shown.end()) continue;
    if (!shown.empty()) text += "; ";
    if (shown.size() == kMaxShown) {
      text += "others differ too";
      break;
    }
    shown.push_back(request);
    std::vector<int32_t> pes;
    for (size_t pe = 0; pe < requests.size(); ++pe) {
      if (requests[pe] == request) pes.push_back(static_cast<int32_t>(pe));
    }
    text += support::pe_names(pes) + " " + describe_request(request);
  }
  return text + ". Every PE must allocate and free with equal arguments, in the same order";
}

Allocations::Allocations(isomem_heap* heap, const isomem_group& world, Memory& contents, Gpu* gpu,
                         uint64_t* gpu_committed, BlockTable* blocks)
    : heap_(heap),
      world_(world),
      contents_(contents),
      gpu_(gpu),
      gpu_committed_(gpu_committed),
      blocks_(blocks),
      requests_(world.count) {
  isomem_heap_get_layout(heap, &layout_);
  published_ = committed();
}

void* Allocations::reallocate(void* block, uint64_t bytes, uint64_t alignment, bool zeroed) {
  meet({.offset = block != nullptr ? offset_of(block) : AllocationRequest::kNoBlock,
        .bytes = bytes,
        .alignment = alignment,
        .zeroed = block == nullptr && zeroed,
        .in_capture = bytes != 0 && gpu_ != nullptr && gpu_->is_capturing()});
  if (bytes == 0) {
    if (block != nullptr) support::check(isomem_heap_free, heap_, block);
    return replace(block, nullptr, 0);
  }
  void* fresh =
      block != nullptr ? resize(block, bytes, alignment) : allocate(bytes, alignment, zeroed);
  return replace(block, fresh, bytes);
}

// Keeps the table of blocks current, and returns `fresh`. Either block may be null.
void* Allocations::replace(void* old, void* fresh, uint64_t bytes) {
  if (blocks_ == nullptr) return fresh;
  if (old != nullptr) blocks_->remove(offset_of(old));
  if (fresh != nullptr) blocks_->add(offset_of(fresh), bytes);
  blocks_->publish();
  return fresh;
}

void* Allocations::adopt(void* buffer, uint64_t bytes, const void* wanted, int flags) {
  meet({.offset = AllocationRequest::kNoBlock, .bytes = bytes, .is_buffer = 1});
  support::all_or_none(world_, [&] {
    if (flags == 0) return;
    throw support::Error(ISOMEM_ERROR_INVALID_VALUE,
                         "flags is " + std::to_string(flags) + "; it must be 0");
  });
  void* address = nullptr;
  support::check(isomem_heap_register_buffer, heap_, &world_, buffer, bytes, wanted, &address);
  try {
    support::all_or_none(world_, [&] { publish_growth(); });
  } catch (const support::Error&) {
    support::check(isomem_heap_unregister_buffer, heap_, address, bytes);
    throw;
  }
  return replace(nullptr, address, bytes);
}

void Allocations::disown(void* address, uint64_t bytes) {
  meet({.offset = offset_of(address), .bytes = bytes, .is_buffer = 1});
  support::check(isomem_heap_unregister_buffer, heap_, address, bytes);
  // After this round no peer maps the memory, so the program's own release frees it.
  support::all_or_none(world_, [&] { publish_growth(); });
  replace(address, nullptr, 0);
}

uint64_t Allocations::offset_of(const void* address) const {
  const uint64_t offset =
      reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(layout_.base);
  return offset < layout_.span ? offset : AllocationRequest::kOutsideHeap;
}

// The check for symmetry is the barrier too. It can come first even for a new block: peers may
// write there at once, since memory that the heap has to add is agreed on by all.
void Allocations::meet(const AllocationRequest& mine) {
  support::check(world_.allgather, world_.context, &mine, requests_.data(), sizeof mine);
  for (int32_t pe = 0; pe < world_.count; ++pe) {
    if (requests_[pe].in_capture == 0) continue;
    throw support::Error(ISOMEM_ERROR_INVALID_VALUE,
                         support::pe_name(pe) +
                             " is in a CUDA graph capture, and an allocation cannot be "
                             "replayed; allocate before cudaStreamBeginCapture");
  }
  if (std::ranges::count(requests_, mine) != world_.count) {
    throw support::Error(ISOMEM_ERROR_SYMMETRY, describe_asymmetry(requests_));
  }
}

// If `fill` fails, which it does on all PEs or none, the block is given back.
template <class Fill>
void* Allocations::allocate_and_fill(uint64_t bytes, uint64_t alignment, Fill fill) {
  void* block = nullptr;
  support::check(isomem_heap_allocate, heap_, &world_, bytes, alignment, &block);
  try {
    fill(block);
  } catch (const support::Error&) {
    support::check(isomem_heap_free, heap_, block);
    throw;
  }
  return block;
}

void* Allocations::allocate(uint64_t bytes, uint64_t alignment, bool zeroed) {
  return allocate_and_fill(bytes, alignment, [&](void* block) {
    if (!zeroed && !has_grown()) return;
    support::all_or_none(world_, [&] {
      publish_growth();
      if (zeroed) contents_.write(block, nullptr, bytes);
    });
  });
}

void* Allocations::resize(void* block, uint64_t bytes, uint64_t alignment) {
  int resized = 0;
  support::check(isomem_heap_resize, heap_, &world_, block, bytes, &resized);
  if (resized != 0) {
    if (has_grown()) support::all_or_none(world_, [&] { publish_growth(); });
    return block;
  }
  void* start = nullptr;
  uint64_t old_bytes = 0;
  support::check(isomem_heap_find, heap_, block, &start, &old_bytes);
  void* moved = allocate_and_fill(bytes, alignment, [&](void* fresh) {
    support::all_or_none(world_, [&] {
      publish_growth();
      contents_.copy(fresh, block, std::min(bytes, old_bytes));
    });
  });
  support::check(isomem_heap_free, heap_, block);
  return moved;
}

uint64_t Allocations::committed() const {
  return __atomic_load_n(layout_.committed_bytes, __ATOMIC_ACQUIRE);
}

// It counts as done even if the write fails, so that all PEs keep taking the same steps.
void Allocations::publish_growth() {
  if (!has_grown()) return;
  published_ = committed();
  const uint64_t extents[] = {published_, *layout_.multicast_limit};
  gpu_->write(gpu_committed_, extents, sizeof extents);
}

}  // namespace isomem::runtime
