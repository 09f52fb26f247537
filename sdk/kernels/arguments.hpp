// The library's own kernels and their arguments, as both the host and the GPU see them.
#pragma once

#include <isomem/abi/launch.h>

#include <isomem/core/rma/rma.hpp>

namespace isomem::sdk {

inline constexpr const char* kRootName = "isomem_device_root";

enum class Kernel { kTransfer, kStrided, kWord, kWait, kSync, kMove, kReduce, kSkip };

inline constexpr const char* kKernelNames[] = {"isomem_transfer", "isomem_strided", "isomem_word",
                                               "isomem_wait",     "isomem_sync",    "isomem_move",
                                               "isomem_combine",  "isomem_skip"};

// The API call's name, for reports. A kernel cannot read the host's string.
using CallName = char[sizeof(isomem_collective_launch::call)];

struct TransferLaunch {
  core::Transfer transfer;
  core::Signal signal;  // Only with one block. A null address means none.
  CallName call;
};

struct StridedLaunch {
  core::StridedTransfer strided;
  CallName call;
};

// A PUT_VALUE, ATOMIC, QUIET or FLUSH.
struct WordLaunch {
  isomem_request request;
  uint64_t* fetched;  // May be null.
  CallName call;
};

struct WaitLaunch {
  const void* variables;
  size_t count;
  const int* mask;
  int comparison;
  uint8_t width;
  bool is_signed;
  uint64_t value;
  const void* values;
  CallName call;
};

// In place of a collective of size zero.
struct SkipLaunch {
  int team;
  CallName call;
};

struct SyncLaunch {
  int team;
  bool completes;
  CallName call;
};

}  // namespace isomem::sdk
