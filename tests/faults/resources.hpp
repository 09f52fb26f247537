// Counts a process's descriptors, threads and mappings, to find leaks.
#pragma once

#include <dirent.h>

#include <algorithm>
#include <array>

#include "scenario.hpp"

namespace isomem::faults {

inline long entries_of(const char* folder) {
  long count = 0;
  DIR* listing = opendir(folder);
  REQUIRE(listing != nullptr);
  while (readdir(listing) != nullptr) ++count;
  closedir(listing);
  return count;
}

inline long mappings() {
  long count = 0;
  std::FILE* maps = std::fopen("/proc/self/maps", "r");
  REQUIRE(maps != nullptr);
  for (int letter = 0; (letter = std::fgetc(maps)) != EOF;) count += letter == '\n' ? 1 : 0;
  std::fclose(maps);
  return count;
}

// A leak grows with every cycle. Allocators and joined threads only make the counts jitter.
template <class Cycle>
void require_flat_over_cycles(int cycles, Cycle cycle) {
  constexpr int kWarmUp = 5;
  std::array<long, 3> early{};
  std::array<long, 3> late{};
  for (int done = 1; done <= cycles; ++done) {
    cycle();
    late = {entries_of("/proc/self/fd"), entries_of("/proc/self/task"), mappings()};
    if (done == kWarmUp) early = late;
  }
  std::printf("descriptors %ld to %ld, threads %ld to %ld, mappings %ld to %ld\n", early[0],
              late[0], early[1], late[1], early[2], late[2]);
  std::fflush(stdout);
  REQUIRE(late[0] == early[0]);
  REQUIRE(late[1] <= early[1] + 2);
  REQUIRE(late[2] < early[2] + (cycles - kWarmUp) / 2);
}

}  // namespace isomem::faults
