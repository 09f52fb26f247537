// Maps the program's own VMM allocations into a heap, for nvshmemx_buffer_register_symmetric. Each
// allocation becomes a step: at the top, in a gap, or where the program asks. The allocator skips
// those addresses.
#include <algorithm>
#include <isomem/support/agreement.hpp>
#include <isomem/support/fail.hpp>

#include "heaps/allocating_heap.hpp"
#include "units.hpp"

namespace isomem::heap {
namespace {

// The properties of a buffer that must be equal on all PEs. A piece is one allocation.
struct BufferLayout {
  uint64_t bytes;
  uint64_t pieces;
  uint64_t digest;  // A hash of the pieces' sizes.

  bool operator==(const BufferLayout&) const = default;
};

BufferLayout layout_of(const std::vector<uint64_t>& pieces) {
  BufferLayout layout{0, pieces.size(), 0};
  for (const uint64_t piece : pieces) {
    layout.bytes += piece;
    layout.digest = layout.digest * 1000003 + piece;
  }
  return layout;
}

void require_equal_layouts(const std::vector<BufferLayout>& layouts) {
  for (size_t pe = 1; pe < layouts.size(); ++pe) {
    if (layouts[pe] == layouts[0]) continue;
    support::fail(ISOMEM_ERROR_SYMMETRY,
                  "the buffers must be made of allocations of the same sizes on all PEs: PE 0 has "
                  "{} bytes in {} allocation(s), and PE {} has {} bytes in {} allocation(s)",
                  layouts[0].bytes, layouts[0].pieces, pe, layouts[pe].bytes, layouts[pe].pieces);
  }
}

}  // namespace

char* AllocatingHeap::register_buffer(const isomem_group& world, char* buffer, uint64_t bytes,
                                      const void* wanted) {
  std::vector<uint64_t> pieces;
  require_equal_layouts(support::gather_or_fail(
      world, [&] { return layout_of(pieces = allocation_sizes(buffer, bytes)); }));

  const uint64_t wanted_offset = wanted != nullptr ? offset_of(wanted) : span();
  const bool all_agree =
      std::ranges::count(support::allgather(world, wanted_offset), wanted_offset) == world.count;
  const uint64_t offset =
      all_agree && is_unmapped(wanted_offset, bytes) ? wanted_offset : find_unmapped_range(bytes);
  // Kernels may already be using multicast above a gap, so the limit cannot be lowered to there.
  const auto on_bind_failure = offset >= capacity() ? Multicasts::OnBindFailure::kLowerLimit
                                                    : Multicasts::OnBindFailure::kThrow;
  try {
    uint64_t done = 0;
    for (const uint64_t piece : pieces) {
      auto step = std::make_unique<Step>(parts(), offset + done, piece, buffer + done);
      step->share(world);
      multicasts_.add(world, step->region(), on_bind_failure);
      steps_.emplace(offset + done, std::move(step));
      done += piece;
    }
  } catch (...) {
    drop_steps(offset, bytes);
    throw;
  }
  buffers_.emplace(offset, bytes);
  move_top_to_last_step();
  log(fmt::format("registered a buffer of {} bytes at offset {}", bytes, offset));
  return base_ + offset;
}

void AllocatingHeap::unregister_buffer(const void* address, uint64_t bytes) {
  const auto buffer = buffers_.find(offset_of(address));
  if (buffer == buffers_.end()) {
    support::fail(
        ISOMEM_ERROR_INVALID_VALUE,
        "no registered buffer starts at {}; pass the address that the registration returned",
        address);
  }
  if (buffer->second != bytes) {
    support::fail(ISOMEM_ERROR_INVALID_VALUE,
                  "the buffer at {} was registered with {} bytes, not {}", address, buffer->second,
                  bytes);
  }
  drop_steps(buffer->first, bytes);
  buffers_.erase(buffer);
  move_top_to_last_step();
}

// Returns the sizes of the allocations that make up the buffer.
std::vector<uint64_t> AllocatingHeap::allocation_sizes(char* buffer, uint64_t bytes) const {
  const auto refuse = [&](const std::string& cause) {
    support::fail(ISOMEM_ERROR_INVALID_VALUE, "the buffer of {} bytes at {} {}", bytes,
                  address_text(buffer), cause);
  };
  if (buffer == nullptr || bytes == 0) refuse("is null or empty");
  if (offset_of(buffer) < span()) refuse("is in the symmetric heap already");

  const Sharing sharing = parts().domain->size() > 1 ? Sharing::kWithPeers : Sharing::kPrivate;
  std::vector<uint64_t> pieces;
  for (uint64_t done = 0; done < bytes; done += pieces.back()) {
    pieces.push_back(parts().backing->user_allocation_bytes(buffer + done, sharing));
    if (pieces.back() <= bytes - done) continue;
    refuse(fmt::format("ends inside an allocation, which can only be mapped whole: pass {} bytes",
                       done + pieces.back()));
  }
  return pieces;
}

bool AllocatingHeap::is_unmapped(uint64_t offset, uint64_t bytes) const {
  if (offset % kPageBytes != 0 || offset > span() || bytes > span() - offset) return false;
  const auto above = steps_.lower_bound(offset + bytes);
  return above == steps_.begin() || std::prev(above)->second->end() <= offset;
}

uint64_t AllocatingHeap::find_unmapped_range(uint64_t bytes) const {
  uint64_t start = 0;
  for (const auto& [offset, step] : steps_) {
    if (offset - start >= bytes) return start;
    start = step->end();
  }
  if (bytes <= span() - start) return start;
  support::fail(ISOMEM_ERROR_OUT_OF_MEMORY,
                "a buffer of {} bytes does not fit in the heap's {} bytes of addresses, which are "
                "in use up to {}; raise NVSHMEM_MAX_MEMORY_PER_GPU",
                bytes, span(), start);
}

void AllocatingHeap::drop_steps(uint64_t offset, uint64_t bytes) {
  multicasts_.remove(offset, bytes);
  steps_.erase(steps_.lower_bound(offset), steps_.lower_bound(offset + bytes));
}

void AllocatingHeap::move_top_to_last_step() {
  const std::lock_guard lock(mutex_);
  allocator_.skip_to(steps_.empty() ? 0 : steps_.rbegin()->second->end());
  set_committed_bytes(capacity());
}

}  // namespace isomem::heap
