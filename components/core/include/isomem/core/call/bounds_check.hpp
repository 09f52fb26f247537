// For NVSHMEM_CHECK: whether an operand lies within one allocation.
#pragma once

#include <isomem/core/call/call.hpp>

ISOMEM_BEGIN_CORE

inline constexpr int64_t kInNoBlock = -1;

// The bytes from `address`, which is in the heap, to the end of its allocation; or kInNoBlock. It
// retries if the host replaces the table meanwhile.
ISOMEM_COLD int64_t room_in_block(ColdCall call, const void* address) {
  limit_registers();
  const isomem_state& state = Call(call).state;
  const isomem_block_table& table = *state.blocks;
  const uint64_t offset = address_of(address) - address_of(state.heap_base);
  ISOMEM_NO_UNROLL
  while (true) {
    const uint64_t version = load_acquire(&table.version);
    const isomem_block_list& list = table.lists[version % 2];
    const uint64_t count = load_acquire(&list.count);
    uint64_t end = count > ISOMEM_CHECKED_BLOCKS ? state.heap_span : 0;
    ISOMEM_NO_UNROLL
    for (uint32_t low = 0, high = end != 0 ? 0 : static_cast<uint32_t>(count); low < high;) {
      const uint32_t middle = (low + high) / 2;
      if (load_acquire(&list.blocks[middle].begin) <= offset) {
        end = load_acquire(&list.blocks[middle].end);
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    if (load_acquire(&table.version) != version) continue;
    return offset < end ? static_cast<int64_t>(end - offset) : kInNoBlock;
  }
}

ISOMEM_END_CORE
