// One timed batch of calls, as the CPU and kernels alike are told it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace isomem::bench {

enum class Form { kHost, kThread, kWarp, kBlock, kStream };

enum class Op {
  kPut,
  kGet,
  kPutSignal,
  kPutBandwidth,
  kGetBandwidth,
  kPutRate,
  kAddRate,
  kFetchAdd,
  kSwap,
  kCompareSwap,
  kBarrier,
  kSync,
  kBroadcast,
  kReduce,
  kReduceScatter,
  kFcollect,
  kAlltoall,
  kAlltoalls,
  kGather,
  kScatter,
  kMaxloc
};

// What the floors do in place of a call.
enum class Plain { kCopy, kStore, kAtomic, kPingPong };

// The PE that issues point-to-point calls, and the root of collectives.
inline constexpr int kOrigin = 0;
inline constexpr unsigned kBlockThreads = 512;
inline constexpr unsigned kMaxBlocks = 1024;
// Of alltoalls, and between the words of a rate, so that no layer can merge neighbours.
inline constexpr size_t kStride = 2;
inline constexpr size_t kRateWords = 4096;

constexpr bool is_in_kernel(Form form) { return form != Form::kHost && form != Form::kStream; }

constexpr unsigned threads_of(Form form) {
  return form == Form::kBlock ? kBlockThreads : form == Form::kWarp ? 32 : 1;
}

struct Work {
  char* dest;
  const char* source;
  size_t bytes;
  size_t pitch;  // Between the messages of two blocks.
  uint64_t iterations;
  uint64_t* signal;  // Zero at the start.
  int me;
  int partner;  // For kOrigin its peer, for that peer kOrigin, and for any other PE -1.
};

}  // namespace isomem::bench
