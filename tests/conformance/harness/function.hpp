// One API function with its types erased, and one call of it. Kernels include this too.
#pragma once

#include <cstddef>
#include <cstdint>

namespace conformance {

enum class Form : uint8_t { kHost, kStream, kThread, kWarp, kWarpgroup, kBlock };

enum class Kind : uint8_t { kRaw, kSigned, kUnsigned, kFloat, kBfloat };

struct Type {
  size_t bytes;
  Kind kind;
};

// clang-format off
enum class Op : uint8_t {
  kPut, kGet, kPutSignal, kAtomic, kFetchAtomic, kWait, kTest, kSignal, kSignalWait, kSignalFetch,
  kFence, kQuiet, kFlush, kBarrier, kSync, kQuery,
  kBroadcast, kGather, kScatter, kFcollect, kAlltoall, kReduce, kReduceScatter
};

enum class Variant : uint8_t {
  kPlain, kNbi, kStrided, kSingle,
  kSet, kIncrement, kCompareSwap, kSum, kProduct, kMin, kMax, kAnd, kOr, kXor, kMaxloc,
  kAll, kAny, kSome, kAllVector, kAnyVector, kSomeVector,
  kMyPe, kPeCount, kTeamRank, kTeamSize, kTranslate, kPointer, kMulticastPointer,
  kName, kVersion, kVendorVersion
};
// clang-format on

// Every argument that any function takes. Values of the element's type travel as their bits.
template <class Address>
struct Arguments {
  int team = 0;
  Address dest{};
  Address source{};
  ptrdiff_t dest_stride = 1;
  ptrdiff_t source_stride = 1;
  size_t count = 0;
  Address indices{};
  Address mask{};
  Address signal{};
  int cmp = 0;
  uint64_t compare = 0;
  uint64_t value = 0;
  int op = 0;
  int pe = 0;
  int other_team = 0;
  int qp = 0;
};
using Call = Arguments<void*>;

// Steps that call no API function: a copy of `count` bytes, and a delay of `value` microseconds.
constexpr int kCopy = -1;
constexpr int kDelay = -2;

// How often a step is taken.
struct Repetition {
  unsigned repeats = 1;
  bool every_group = false;  // Every thread, or every whole warp, of the block takes it at once.
  size_t spacing = 0;  // The distance in bytes between those groups' dests, and their sources.
};

struct Step {
  Call call;
  int action;  // The function's index in its kernel, kCopy or kDelay.
  Form form;
  Repetition repetition;
  unsigned long long result;  // The sum of the values that the calls returned.
};

struct Shape {
  unsigned x = 256;
  unsigned y = 1;
  unsigned z = 1;
};

// Queues one block that takes `count` steps, which lie in device memory.
using Launcher = void (*)(Step* steps, int count, Shape block, void* stream);

struct Function {
  const char* name;
  const char* stem;  // The name without its prefix and its form.
  Form form;
  Op op;
  Variant variant;
  Type type;
  uint64_t (*call_on_host)(const Call& call, void* stream);
  Launcher launch;
  int index;
};

struct Table {
  const Function* functions;
  size_t count;
};

Table host_table();

}  // namespace conformance
