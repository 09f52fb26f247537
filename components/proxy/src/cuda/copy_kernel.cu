// The proxy's copy kernel, which carries out a list of copies in order, with one block.
#include "copy_list.hpp"

namespace isomem::proxy {
namespace {

// Loads from pinned memory take over a microsecond, so each thread keeps several in flight.
template <class Word>
__device__ void copy_words(uint64_t to, uint64_t from, uint64_t count) {
  constexpr unsigned kDepth = 4;
  for (uint64_t first = threadIdx.x; first < count; first += uint64_t{kDepth} * kCopyThreads) {
    Word words[kDepth];
#pragma unroll
    for (uint64_t step = 0; step < kDepth; ++step) {
      const uint64_t at = first + step * kCopyThreads;
      if (at < count) words[step] = __ldcv(reinterpret_cast<const Word*>(from) + at);
    }
#pragma unroll
    for (uint64_t step = 0; step < kDepth; ++step) {
      const uint64_t at = first + step * kCopyThreads;
      if (at < count) reinterpret_cast<Word*>(to)[at] = words[step];
    }
  }
}

// Copies as much as it can in words of this size, and leaves the rest in `left`. Going from wide
// words to narrow ones never splits an element that is aligned in both buffers.
template <class Word>
__device__ void copy_aligned_part(ListedCopy& left) {
  if ((left.to | left.from) % sizeof(Word) != 0) return;
  const uint64_t count = left.bytes / sizeof(Word);
  copy_words<Word>(left.to, left.from, count);
  left.to += count * sizeof(Word);
  left.from += count * sizeof(Word);
  left.bytes -= count * sizeof(Word);
}

__device__ void copy_all(const volatile CopyList& list) {
  const uint64_t count = list.count;
  for (uint64_t at = 0; at < count; ++at) {
    const volatile ListedCopy& listed = list.copies[at];
    ListedCopy left{listed.to, listed.from, listed.bytes};
    copy_aligned_part<uint4>(left);
    copy_aligned_part<unsigned long long>(left);
    copy_aligned_part<unsigned>(left);
    copy_aligned_part<unsigned short>(left);
    copy_aligned_part<unsigned char>(left);
    __threadfence_system();
    __syncthreads();
  }
}

}  // namespace

extern "C" __global__ __launch_bounds__(kCopyThreads) void isomem_proxy_copy(
    const volatile CopyList* list, volatile LaunchStatus* status, uint64_t launch) {
  bool is_wanted = false;
  if (threadIdx.x == 0) {
    status->started = launch;
    __threadfence_system();
    is_wanted = status->wanted == launch;
  }
  if (__syncthreads_or(static_cast<int>(is_wanted)) != 0) copy_all(*list);
  if (threadIdx.x != 0) return;
  __threadfence_system();
  status->ended = 2 * launch + static_cast<uint64_t>(is_wanted);
}

}  // namespace isomem::proxy
