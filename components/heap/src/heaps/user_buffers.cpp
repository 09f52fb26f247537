// How a program's own allocations join a heap and leave it. Each becomes a step, at the top, in
// a gap or where the program asks, and the allocator skips those addresses.
#include <isomem/support/agreement.hpp>

#include <isomem/support/agreement.hpp>
#include "heaps/allocating_heap.hpp"
#include "units.hpp"

namespace isomem::heap {
namespace {

// What must be equal on all PEs.
struct BufferOutline {
  uint64_t bytes;
  uint64_t pieces;
  uint64_t digest;  // Of the pieces' sizes.

  bool operator==(const BufferOutline&) const = default;
};

BufferOutline outline_of(const std::vector<uint64_t>& pieces) {
  BufferOutline outline{0, pieces.size(), 0};
  for (const uint64_t piece : pieces) {
    outline.bytes += piece;
    outline.digest = outline.digest * 1000003 + piece;
  }
  return outline;
}

void require_equal_outlines(const std::vector<BufferOutline>& outlines) {
  const auto text = [&](size_t pe) {
    return "PE " + std::to_string(pe) + " has " + bytes_text(outlines[pe].bytes) + " in " +
           std::to_string(outlines[pe].pieces) + " allocation(s)";
  };
  for (size_t pe = 1; pe < outlines.size(); ++pe) {
    if (outlines[pe] == outlines[0]) continue;
    throw support::Error(ISOMEM_ERROR_SYMMETRY,
                         "the buffers must be made of allocations of the same sizes on all PEs: " +
                             text(0) + ", and " + text(pe));
  }
}

}  // namespace

char* AllocatingHeap::adopt(const isomem_group& world, char* buffer, uint64_t bytes,
                            const void* wanted) {
  std::vector<uint64_t> pieces;
  require_equal_outlines(
      support::gather_or_fail(world, [&] { return outline_of(pieces = measure(buffer, bytes)); }));

  const uint64_t wish = wanted != nullptr ? offset_of(wanted) : span();
  const bool all_agree = std::ranges::count(support::allgather(world, wish), wish) == world.count;
  const uint64_t offset = all_agree && is_vacant(wish, bytes) ? wish : find_vacancy(bytes);
  try {
    uint64_t done = 0;
    for (const uint64_t piece : pieces) {
      auto step = std::make_unique<Step>(parts(), offset + done, piece, buffer + done);
      step->share(world);
      multicasts_.add(world, step->region(), offset >= capacity());
      steps_.emplace(offset + done, std::move(step));
      done += piece;
    }
  } catch (...) {
    drop_steps(offset, bytes);
    throw;
  }
  buffers_.emplace(offset, bytes);
  follow_top_step();
  log("took in a buffer of " + bytes_text(bytes) + " at offset " + std::to_string(offset));
  return base_ + offset;
}

void AllocatingHeap::disown(const void* address, uint64_t bytes) {
  const auto buffer = buffers_.find(offset_of(address));
  if (buffer == buffers_.end()) {
    throw support::Error(ISOMEM_ERROR_INVALID_VALUE,
                         "no registered buffer starts at " + address_text(address) +
                             "; pass the address that the registration returned");
  }
  if (buffer->second != bytes) {
    throw support::Error(ISOMEM_ERROR_INVALID_VALUE,
                         "the buffer at " + address_text(address) + " was registered with " +
                             bytes_text(buffer->second) + ", not " + std::to_string(bytes));
  }
  drop_steps(buffer->first, bytes);
  buffers_.erase(buffer);
  follow_top_step();
}

// The sizes of the allocations that the buffer is made of.
std::vector<uint64_t> AllocatingHeap::measure(char* buffer, uint64_t bytes) const {
  const auto refuse = [&](const std::string& cause) {
    throw support::Error(ISOMEM_ERROR_INVALID_VALUE, "the buffer of " + bytes_text(bytes) + " at " +
                                                         address_text(buffer) + " " + cause);
  };
  if (buffer == nullptr || bytes == 0) refuse("is null or empty");
  if (offset_of(buffer) < span()) refuse("is in the symmetric heap already");

  std::vector<uint64_t> pieces;
  for (uint64_t done = 0; done < bytes; done += pieces.back()) {
    pieces.push_back(parts().backing->measure(buffer + done, parts().domain->size() > 1));
    if (pieces.back() <= bytes - done) continue;
    refuse("ends inside an allocation, which can only be mapped whole: pass " +
           bytes_text(done + pieces.back()));
  }
  return pieces;
}

bool AllocatingHeap::is_vacant(uint64_t offset, uint64_t bytes) const {
  if (offset % kPageBytes != 0 || offset > span() || bytes > span() - offset) return false;
  const auto above = steps_.lower_bound(offset + bytes);
  return above == steps_.begin() || std::prev(above)->second->end() <= offset;
}

uint64_t AllocatingHeap::find_vacancy(uint64_t bytes) const {
  uint64_t start = 0;
  for (const auto& [offset, step] : steps_) {
    if (offset - start >= bytes) return start;
    start = step->end();
  }
  if (bytes <= span() - start) return start;
  throw support::Error(ISOMEM_ERROR_OUT_OF_MEMORY,
                       "a buffer of " + bytes_text(bytes) + " does not fit in the heap's " +
                           bytes_text(span()) + " of addresses, which are in use up to " +
                           std::to_string(start) + "; raise NVSHMEM_MAX_MEMORY_PER_GPU");
}

void AllocatingHeap::drop_steps(uint64_t offset, uint64_t bytes) {
  multicasts_.remove(offset, bytes);
  steps_.erase(steps_.lower_bound(offset), steps_.lower_bound(offset + bytes));
}

void AllocatingHeap::follow_top_step() {
  const std::lock_guard lock(mutex_);
  allocator_.skip_to(steps_.empty() ? 0 : steps_.rbegin()->second->end());
  publish(capacity());
}

}  // namespace isomem::heap
