// One CPU thread's bulk copy.
#pragma once

#include <isomem/core/platform/platform.hpp>

ISOMEM_BEGIN_CORE

// glibc uses `rep movsb` for copies from about 2 KiB up to the size of L2. On AMD's Zen 3 that is
// up to 25 times slower if the destination's offset in its page is 1 to 31 bytes past the source's,
// which is usual between a large block from malloc and one from the heap. For pieces of this size
// glibc uses vector instructions instead.
inline constexpr size_t kCpuPieceBytes = 2048;
inline constexpr size_t kMaxCpuBytesInPieces = 2 << 20;

[[gnu::noinline]] inline void copy_in_pieces(char* to, const char* from, size_t bytes) {
  for (size_t at = 0; at < bytes; at += kCpuPieceBytes) {
    __builtin_memmove(to + at, from + at,
                      bytes - at < kCpuPieceBytes ? bytes - at : kCpuPieceBytes);
  }
}

// As memmove, which picks its vector width at run time.
inline void move_on_cpu(void* to, const void* from, size_t bytes) {
  const uint64_t distance = address_of(to) - address_of(from);
  if (bytes > kCpuPieceBytes && (distance - 1) % 4096 < 31 && bytes <= kMaxCpuBytesInPieces &&
      distance >= bytes) {
    return copy_in_pieces(static_cast<char*>(to), static_cast<const char*>(from), bytes);
  }
  __builtin_memmove(to, from, bytes);
}

ISOMEM_END_CORE
