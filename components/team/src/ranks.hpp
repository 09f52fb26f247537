// The arithmetic of splits: which ranks of a parent make up a new team.
#pragma once

#include <cstdint>
#include <vector>

namespace isomem::team {

// The ranks start, start + stride, and so on.
struct Progression {
  int32_t start;
  int32_t stride;
  int32_t count;

  int32_t operator[](int32_t index) const { return start + index * stride; }
  bool contains(int32_t rank) const;
  bool same_ranks(const Progression& other) const;
};

// Takes what each member of a parent asked for, with their world ranks for messages. Throws unless
// every request lies within the parent, and every member that it names asked for the same.
void check_split(const std::vector<Progression>& requests, const int32_t* pes);

// Lay `count` ranks out in rows of `x_range`, the last perhaps short: these hold `rank`.
Progression row_of(int32_t rank, int32_t x_range, int32_t count);
Progression column_of(int32_t rank, int32_t x_range, int32_t count);

// The world ranks whose key equals that of `pe`.
std::vector<int32_t> pes_like(int32_t pe, const std::vector<int32_t>& keys);

// For each entry, how many before it have the same key.
std::vector<int32_t> ranks_among_equals(const std::vector<int32_t>& keys);

}  // namespace isomem::team
