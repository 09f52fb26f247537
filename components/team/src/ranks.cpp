#include "ranks.hpp"

#include <algorithm>
#include <isomem/support/error.hpp>
#include <map>
#include <string>

namespace isomem::team {
namespace {

std::string describe(const Progression& request, int32_t pe) {
  return "PE " + std::to_string(pe) + " passed start " + std::to_string(request.start) +
         ", stride " + std::to_string(request.stride) + ", size " + std::to_string(request.count);
}

// Empty if there is none.
std::string fault_of(const Progression& request, int64_t parent_size) {
  if (request.count < 1) return "size must be at least 1";
  if (request.stride == 0 && request.count > 1) return "stride 0 needs size 1";
  const int64_t last = request.start + int64_t{request.stride} * (request.count - 1);
  for (const int64_t rank : {int64_t{request.start}, last}) {
    if (rank >= 0 && rank < parent_size) continue;
    return "rank " + std::to_string(rank) + " is outside the parent team of " +
           std::to_string(parent_size) + " PEs";
  }
  return {};
}

}  // namespace

bool Progression::contains(int32_t rank) const {
  if (count == 1) return rank == start;
  const int32_t index = (rank - start) / stride;
  return index >= 0 && index < count && (*this)[index] == rank;
}

bool Progression::same_ranks(const Progression& other) const {
  return start == other.start && count == other.count && (count == 1 || stride == other.stride);
}

void check_split(const std::vector<Progression>& requests, const int32_t* pes) {
  const auto parent_size = static_cast<int32_t>(requests.size());
  for (int32_t rank = 0; rank < parent_size; ++rank) {
    const std::string fault = fault_of(requests[rank], parent_size);
    if (fault.empty()) continue;
    throw support::Error(ISOMEM_ERROR_INVALID_VALUE,
                         describe(requests[rank], pes[rank]) + ": " + fault);
  }
  for (int32_t rank = 0; rank < parent_size; ++rank) {
    const Progression& request = requests[rank];
    // A team's first member is compared with all of it, so the others need only match that one.
    const int32_t compared = request.start == rank ? request.count : 1;
    for (int32_t index = 0; index < compared; ++index) {
      const int32_t named = request[index];
      if (request.same_ranks(requests[named])) continue;
      throw support::Error(ISOMEM_ERROR_INVALID_VALUE, describe(request, pes[rank]) +
                                                           ", but that team's member " +
                                                           describe(requests[named], pes[named]));
    }
  }
}

Progression row_of(int32_t rank, int32_t x_range, int32_t count) {
  const int32_t first = rank - rank % x_range;
  return {first, 1, std::min(x_range, count - first)};
}

Progression column_of(int32_t rank, int32_t x_range, int32_t count) {
  const int32_t first = rank % x_range;
  return {first, x_range, (count - first - 1) / x_range + 1};
}

std::vector<int32_t> pes_like(int32_t pe, const std::vector<int32_t>& keys) {
  std::vector<int32_t> pes;
  for (size_t other = 0; other < keys.size(); ++other) {
    if (keys[other] == keys[pe]) pes.push_back(static_cast<int32_t>(other));
  }
  return pes;
}

std::vector<int32_t> ranks_among_equals(const std::vector<int32_t>& keys) {
  std::map<int32_t, int32_t> seen;
  std::vector<int32_t> ranks;
  ranks.reserve(keys.size());
  for (const int32_t key : keys) ranks.push_back(seen[key]++);
  return ranks;
}

}  // namespace isomem::team
