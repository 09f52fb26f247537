// What all tests of the suite use.
#pragma once

#include <gtest/gtest.h>

#include "cases/cases.hpp"

#define NEEDS_GPU() \
  if (!platform::has_gpu()) GTEST_SKIP() << "only the GPU program has this"

namespace conformance {

// Smaller than a warp, odd, the largest, and of two and three dimensions.
inline constexpr Shape kOddShapes[] = {{1},    {7},    {32},      {33},       {77},     {1024},
                                       {8, 4}, {3, 5}, {5, 3, 2}, {16, 4, 3}, {3, 7, 5}};

inline constexpr size_t kKiB = 1024;
inline constexpr size_t kMiB = 1024 * kKiB;

}  // namespace conformance
