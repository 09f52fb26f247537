// Packs a member's schedules for all collectives into one table.
#pragma once

#include <isomem/abi/schedule.h>

#include <vector>

#include "schedule/shape.hpp"

namespace isomem::team {

// The counters and flags at the start of a scheduled team's scratch, which must begin as zeros.
uint32_t scheduled_header_bytes(int32_t members);

// An isomem_schedules and all that it refers to, for scratch of `slot_bytes`. It holds no pointers.
std::vector<char> build_schedules(const Shape& shape, uint64_t slot_bytes);

}  // namespace isomem::team
