// Packs a member's schedules for all collectives into one table.
#pragma once

#include <isomem/abi/schedule.h>

#include <vector>

#include "schedule/shape.hpp"

namespace isomem::team {

// The size of the counters and flags at the start of scratch, which must be zeroed.
uint32_t scheduled_header_bytes(int32_t members);

// Returns an isomem_schedules and its steps. It has no pointers, so it can be copied to a GPU.
std::vector<char> build_schedules(const Shape& shape, uint64_t slot_bytes);

}  // namespace isomem::team
