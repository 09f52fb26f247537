// The structures that the proxy and its copy kernel share, in pinned memory.
#pragma once

#include <cstdint>

namespace isomem::proxy {

inline constexpr unsigned kCopyThreads = 256;

enum class CopyDirection : uint8_t { kToHost, kToGpu };

struct ListedCopy {
  uint64_t to;
  uint64_t from;
  uint64_t bytes;
  CopyDirection direction;
};

struct CopyList {
  static constexpr uint64_t kMax = 1024;
  uint64_t count;
  ListedCopy copies[kMax];
};

// Lets the host cancel a launch that has not started. The host clears `wanted`, fences and reads
// `started`; the kernel sets `started`, fences and reads `wanted`. So at least one of them sees the
// other's store. Launches are numbered from 1.
struct LaunchStatus {
  uint64_t wanted;   // The launch that may copy, or zero.
  uint64_t started;  // The last launch that has started.
  uint64_t ended;    // Twice the number of the last launch that has ended, plus one if it copied.
};

}  // namespace isomem::proxy
