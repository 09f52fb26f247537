// What the proxy and its copy kernel share, in pinned memory.
#pragma once

#include <cstdint>

namespace isomem::proxy {

inline constexpr unsigned kCopyThreads = 256;

struct ListedCopy {
  uint64_t to;
  uint64_t from;
  uint64_t bytes;
  bool is_upload;
};

struct CopyList {
  static constexpr uint64_t kMax = 1024;
  uint64_t count;
  ListedCopy copies[kMax];
};

// Lets the host call off a launch that has not started. Each side stores its word, fences, and then
// loads the other's, so they never both miss it. Launches are numbered from 1.
struct CopyClaim {
  uint64_t wanted;   // The host's: the launch that may copy, or zero.
  uint64_t started;  // The last launch that has started.
  uint64_t ended;    // Twice the last that has ended, plus one if it has copied.
};

}  // namespace isomem::proxy
