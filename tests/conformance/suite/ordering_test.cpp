// Tests of the ordering that fence, quiet, flush, signals and barriers give.
#include <fmt/core.h>

#include "suite/common.hpp"

namespace conformance {
namespace {

void pass_messages(const char* order, int rounds) {
  Batch batch;
  for (const Form form : forms()) {
    if (form == Form::kStream && std::string(order) == "fence") continue;
    for (int round = 0; round < rounds; ++round) {
      for (const size_t bytes : {8, 250, 9000}) {
        const char* put = round % 2 == 0 ? "putmem_nbi" : "putmem";
        // One thread's fence or quiet covers its group's put, as the group's own does.
        const bool by_one_thread = on_device(form) && round % 4 >= 2;
        add_ordering(batch, api(by_one_thread ? Form::kThread : form, order), api(form, put),
                     bytes);
      }
      if (form == Form::kThread) {
        add_ordering(batch, api(form, order), api(form, "putmem_by_stores"), 200);
      }
    }
  }
  batch.run();
}

void pass_signalled_messages(int rounds) {
  Batch batch;
  for (const Form form : forms()) {
    for (int round = 0; round < rounds; ++round) {
      for (const size_t bytes : {8, 250, 9000}) {
        add_transfer(batch, api(form, round % 4 < 2 ? "putmem_signal" : "putmem_signal_nbi"),
                     {.count = bytes,
                      .signal_op = round % 2 == 0 ? NVSHMEM_SIGNAL_SET : NVSHMEM_SIGNAL_ADD,
                      .checks_on_return = true});
      }
    }
  }
  batch.run();
}

TEST(Ordering, FenceOrdersPutsToOnePe) { pass_messages("fence", 8); }
TEST(Ordering, QuietCompletesPutsAndGets) { pass_messages("quiet", 8); }
TEST(Ordering, FlushFreesTheSource) { pass_messages("flush", 4); }
TEST(Ordering, SignalFollowsItsPayload) { pass_signalled_messages(8); }

TEST(FullOrdering, Soak) {
  for (const char* order : {"fence", "quiet", "flush"}) pass_messages(order, 500);
  pass_signalled_messages(500);
}

TEST(Ordering, BarrierCoversEveryThreadsPuts) {
  NEEDS_GPU();
  constexpr size_t kPiece = 32;
  Batch batch;
  for (int round = 0; round < 20; ++round) {
    const Function& put = api(round % 2 == 0 ? Form::kThread : Form::kWarp, "putmem_nbi");
    const Function& barrier = api(round % 4 < 2 ? Form::kBlock : Form::kThread, "barrier_all");
    const size_t bytes = kPiece * Shape().x / (put.form == Form::kWarp ? 32 : 1);
    const uint64_t seed = batch.begin(barrier, fmt::format("after many of {}", put.name));
    const Buffer receive_buffer = batch.buffer(Space::kSymmetric, bytes);
    const Buffer source = batch.holding(Space::kPrivate, noise(mix(seed, my_pe()), bytes));
    batch.setting.repetition = {.every_group = true, .spacing = kPiece};
    batch.call(put, {.dest = receive_buffer, .source = source, .count = kPiece, .pe = peer(1)});
    batch.setting.repetition = {};
    batch.call(barrier, {});
    batch.expect_now(Form::kBlock, receive_buffer, noise(mix(seed, peer(-1)), bytes));
  }
  batch.run();
}

// The two steps differ in block shape, which puts them in different kernels.
TEST(Ordering, BarrierCoversAnEarlierKernelsPuts) {
  NEEDS_GPU();
  constexpr size_t kBytes = 100 * kKiB;
  Batch batch;
  for (const Form form : {Form::kStream, Form::kThread}) {
    const Function& barrier = api(form, "barrier_all");
    const uint64_t seed = batch.begin(barrier, "after a kernel's put");
    const Buffer receive_buffer = batch.buffer(Space::kSymmetric, kBytes);
    const Buffer source = batch.holding(Space::kSymmetric, noise(mix(seed, my_pe()), kBytes));
    batch.setting.block = {128};
    batch.call(api(Form::kBlock, "putmem_nbi"),
               {.dest = receive_buffer, .source = source, .count = kBytes, .pe = peer(1)});
    batch.setting.block = {};
    batch.call(barrier, {});
    batch.expect_now(form, receive_buffer, noise(mix(seed, peer(-1)), kBytes));
  }
  batch.run();
}

}  // namespace
}  // namespace conformance
