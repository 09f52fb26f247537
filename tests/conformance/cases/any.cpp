// Chooses the default cases for each kind of function.
#include "cases/cases.hpp"

namespace conformance {

void add_any(Batch& batch, const Function& f) {
  const Team world = world_team();
  switch (f.op) {
    case Op::kPut:
    case Op::kGet:
    case Op::kPutSignal:
      return add_transfer(batch, f,
                          {.dest_stride = 3, .source_stride = 2, .checks_on_return = true});
    case Op::kAtomic:
    case Op::kFetchAtomic: return add_atomic(batch, f, 1);
    case Op::kWait: return add_awaited_put(batch, f);
    case Op::kTest:
      add_wait_or_test(batch, f, {{7, 3, 9, 7}, {7, 4, 9, 7}, NVSHMEM_CMP_EQ, {0, 0, 0, 1}});
      add_wait_or_test(batch, f, {{7, 8, 2}, {6, 7, 1}, NVSHMEM_CMP_GT, {0, 0, 1}});
      return add_wait_or_test(batch, f, {{7, 8, 2}, {7, 8, 3}, NVSHMEM_CMP_LT, {0, 0, 1}});
    case Op::kSignal:
    case Op::kSignalWait:
    case Op::kSignalFetch:
      add_signal(batch, f, NVSHMEM_SIGNAL_SET);
      return add_signal(batch, f, NVSHMEM_SIGNAL_ADD);
    case Op::kFence:
    case Op::kQuiet:
    case Op::kFlush:
      if (!takes_qp(f)) return add_ordering(batch, f, api(f.form, "putmem_nbi"), 200);
      return add_ordering(batch, f, api(f.form, "qp_uchar_put_nbi"), 200,
                          {some_qp(0), {some_qp(0)}});
    case Op::kBarrier:
    case Op::kSync: return add_barrier(batch, f, world);
    case Op::kQuery: return add_query(batch, f, world);
    case Op::kBroadcast:
    case Op::kGather:
    case Op::kScatter:
    case Op::kFcollect:
    case Op::kAlltoall:
    case Op::kReduce:
    case Op::kReduceScatter:
      return add_collective(batch, f, world, {.dest_stride = 2, .source_stride = 3});
  }
}

}  // namespace conformance
