// Each function in the tables, once, for its effect.
#include <gtest/gtest.h>

#include "cases/cases.hpp"

namespace conformance {
namespace {

void call_every_name(Op first, Op last) {
  Batch batch;
  int called = 0;
  for (const Function* f : all_functions()) {
    if (f->op < first || f->op > last) continue;
    add_any(batch, *f);
    ++called;
  }
  batch.run();
  EXPECT_GT(called, 0);
}

// Between them, the ranges hold every Op.
TEST(EveryName, RemoteAccess) { call_every_name(Op::kPut, Op::kPutSignal); }
TEST(EveryName, Atomics) { call_every_name(Op::kAtomic, Op::kFetchAtomic); }
TEST(EveryName, WaitsAndSignals) { call_every_name(Op::kWait, Op::kSignalFetch); }
TEST(EveryName, OrderingAndQueries) { call_every_name(Op::kFence, Op::kQuery); }
TEST(EveryName, DataCollectives) { call_every_name(Op::kBroadcast, Op::kAlltoall); }
TEST(EveryName, Reductions) { call_every_name(Op::kReduce, Op::kReduceScatter); }

}  // namespace
}  // namespace conformance
