#include "ranks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <isomem/support/fail.hpp>
#include <map>
#include <string>

namespace isomem::team {
namespace {

std::string describe(const StridedRange& request, int32_t pe) {
  return fmt::format("PE {} passed start {}, stride {}, size {}", pe, request.start, request.stride,
                     request.count);
}

// Returns an empty string if the request is valid.
std::string error_in(const StridedRange& request, int64_t parent_size) {
  if (request.count < 1) return "size must be at least 1";
  if (request.stride == 0 && request.count > 1) return "stride 0 needs size 1";
  const int64_t last = request.start + int64_t{request.stride} * (request.count - 1);
  for (const int64_t rank : {int64_t{request.start}, last}) {
    if (rank >= 0 && rank < parent_size) continue;
    return fmt::format("rank {} is outside the parent team of {} PEs", rank, parent_size);
  }
  return {};
}

}  // namespace

bool StridedRange::contains(int32_t rank) const {
  if (count == 1) return rank == start;
  const int32_t index = (rank - start) / stride;
  return index >= 0 && index < count && (*this)[index] == rank;
}

bool StridedRange::same_ranks(const StridedRange& other) const {
  return start == other.start && count == other.count && (count == 1 || stride == other.stride);
}

void check_split(const std::vector<StridedRange>& requests, const int32_t* pes) {
  const auto parent_size = static_cast<int32_t>(requests.size());
  for (int32_t rank = 0; rank < parent_size; ++rank) {
    const std::string fault = error_in(requests[rank], parent_size);
    if (fault.empty()) continue;
    support::fail(ISOMEM_ERROR_INVALID_VALUE, "{}: {}", describe(requests[rank], pes[rank]), fault);
  }
  for (int32_t rank = 0; rank < parent_size; ++rank) {
    const StridedRange& request = requests[rank];
    // Each team is checked against its first member's request, which takes linear time.
    const int32_t compared = request.start == rank ? request.count : 1;
    for (int32_t index = 0; index < compared; ++index) {
      const int32_t named = request[index];
      if (request.same_ranks(requests[named])) continue;
      support::fail(ISOMEM_ERROR_INVALID_VALUE, "{}, but that team's member {}",
                    describe(request, pes[rank]), describe(requests[named], pes[named]));
    }
  }
}

StridedRange row_of(int32_t rank, int32_t x_range, int32_t count) {
  const int32_t first = rank - rank % x_range;
  return {first, 1, std::min(x_range, count - first)};
}

StridedRange column_of(int32_t rank, int32_t x_range, int32_t count) {
  const int32_t first = rank % x_range;
  return {first, x_range, (count - first - 1) / x_range + 1};
}

std::vector<int32_t> pes_with_same_key(int32_t pe, const std::vector<int32_t>& keys) {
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
