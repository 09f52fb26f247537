// What each kind of function must do. Each call here adds one case to a batch, on every PE.
#pragma once

#include "harness/batch.hpp"

namespace conformance {

// Adds the default cases for the kind of function that `f` is.
void add_any(Batch& batch, const Function& f);

// Every PE puts to, or gets from, PE (me + distance) mod the number of PEs.
struct Transfer {
  size_t count = 19;
  size_t dest_shift = 0;  // The buffer's offset from a 128-byte boundary.
  size_t source_shift = 0;
  size_t dest_stride = 1;
  size_t source_stride = 1;
  int distance = 1;
  Space local = Space::kSymmetric;
  int signal_op = NVSHMEM_SIGNAL_SET;
  bool checks_on_return = false;  // Also checks what must hold as soon as the call returns.
  std::optional<int> qp;  // If this is empty, a function that takes a QP gets a created one.
};
void add_transfer(Batch& batch, const Function& f, Transfer transfer);

void add_atomic(Batch& batch, const Function& f, int distance);
void add_signal(Batch& batch, const Function& f, int signal_op);

// A wait or test of variables that nobody changes. A wait that would never end is skipped.
struct WaitCase {
  std::vector<uint64_t> variables;
  std::vector<uint64_t> values;  // One for each variable; all but the vector forms use the first.
  int cmp = NVSHMEM_CMP_EQ;
  std::vector<uint64_t> mask;  // Empty for a null mask.
};
void add_wait_or_test(Batch& batch, const Function& f, WaitCase wait_case);

// A wait that only another PE's put can end.
void add_awaited_put(Batch& batch, const Function& f);

// The QP that the puts use, and the list of QPs that nvshmemx_qp_fence or _quiet is given.
struct QpChoice {
  int qp = NVSHMEMX_QP_DEFAULT;
  std::vector<int> listed;
  bool names_all_pes = false;
};
// The arguments of such a fence or quiet after puts to `pe`. A plain fence or quiet ignores them.
Plan ordering_plan(Batch& batch, const QpChoice& qps, int pe);

// Sends messages of `bytes` with `put`, and checks that `f`, which is a fence, quiet or flush,
// orders or completes them.
void add_ordering(Batch& batch, const Function& f, const Function& put, size_t bytes,
                  const QpChoice& qps = {});

// Checks that a barrier or sync waits for a member that arrives late.
void add_barrier(Batch& batch, const Function& f, const Team& team);

void add_query(Batch& batch, const Function& f, const Team& team);

enum class Overlap : uint8_t {
  kApart,
  kSame,     // dest == source
  kOwnSlice  // The smaller buffer is this member's slice of the larger.
};

struct CollectiveCase {
  size_t count = 19;
  size_t dest_shift = 0;
  size_t source_shift = 0;
  size_t dest_stride = 1;
  size_t source_stride = 1;
  Overlap overlap = Overlap::kApart;
  bool null_if_ignored = false;  // Members other than the root pass null for the root's buffer.
  // With more than one round, the buffers are checked and refilled between the calls with no
  // barrier, and members are delayed at random.
  int rounds = 1;
  bool graphs = false;  // Most rounds replay a captured graph.
};
// The root varies from case to case.
void add_collective(Batch& batch, const Function& f, const Team& team,
                    const CollectiveCase& collective);

}  // namespace conformance
