// The arithmetic of splits: which ranks of a parent make up a new team.
#pragma once

#include <cstdint>
#include <vector>

namespace isomem::team {

// The ranks start, start + stride, and so on.
struct StridedRange {
  int32_t start;
  int32_t stride;
  int32_t count;

  int32_t operator[](int32_t index) const { return start + index * stride; }
  bool contains(int32_t rank) const;
  bool same_ranks(const StridedRange& other) const;
};

// `requests` and `pes` are indexed by rank in the parent. Throws unless every request lies within
// the parent, and all the members that it names made the same request.
void check_split(const std::vector<StridedRange>& requests, const int32_t* pes);

// The row and the column of `rank` in a grid of `count` ranks that is `x_range` wide.
StridedRange row_of(int32_t rank, int32_t x_range, int32_t count);
StridedRange column_of(int32_t rank, int32_t x_range, int32_t count);

// The world ranks whose key equals that of `pe`.
std::vector<int32_t> pes_with_same_key(int32_t pe, const std::vector<int32_t>& keys);

// For each entry, how many before it have the same key.
std::vector<int32_t> ranks_among_equals(const std::vector<int32_t>& keys);

}  // namespace isomem::team
