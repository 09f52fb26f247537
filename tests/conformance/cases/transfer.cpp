// The cases for puts, gets and signals.
#include <fmt/core.h>

#include "cases/cases.hpp"

namespace conformance {
namespace {

std::string describe(const Transfer& t) {
  return fmt::format("{} elements, dest +{} stride {}, source +{} stride {}, PE me + {}{}", t.count,
                     t.dest_shift, t.dest_stride, t.source_shift, t.source_stride, t.distance,
                     t.local == Space::kSymmetric ? "" : ", private operand");
}

// A signal word, with its values before and after one update.
struct SignalWord {
  SignalWord(Batch& batch, uint64_t seed, int op)
      : operand(mix(seed, 1)),
        first(mix(seed, 2)),
        last(op == NVSHMEM_SIGNAL_ADD ? first + operand : operand),
        where(batch.holding(Space::kSymmetric, pack({first}))) {
    batch.expect(where, pack({last}));
  }

  void await(Batch& batch, const Function& wait) const {
    batch.call(wait, {.signal = where, .cmp = NVSHMEM_CMP_NE, .value = first},
               wait.form == Form::kStream ? 0 : last);
  }

  uint64_t operand;
  uint64_t first;
  uint64_t last;
  Buffer where;
};

}  // namespace

void add_transfer(Batch& batch, const Function& f, Transfer t) {
  const bool single = f.variant == Variant::kSingle;
  if (single) t.count = 1;
  if (f.variant != Variant::kStrided) t.dest_stride = t.source_stride = 1;
  const uint64_t seed = batch.begin(f, describe(t));
  const size_t width = f.type.bytes;
  const bool outgoing = f.op != Op::kGet;
  const auto data_of = [&](int pe) { return noise(mix(seed, pe), t.count * width); };
  const auto padding = [&](size_t stride, int salt) {
    return noise(mix(seed, my_pe(), salt), t.count * width * stride);
  };

  const Bytes mine = data_of(my_pe());
  const Bytes arriving = data_of(peer(outgoing ? -t.distance : t.distance));
  const Bytes old_dest = padding(t.dest_stride, 1);
  const Bytes new_dest = with_stride(arriving, width, t.dest_stride, old_dest);
  Plan plan{
      .dest = batch.holding(outgoing ? Space::kSymmetric : t.local, old_dest, t.dest_shift),
      .source = batch.holding(
          outgoing ? t.local : Space::kSymmetric,
          with_stride(mine, width, t.source_stride, padding(t.source_stride, 2)), t.source_shift),
      .dest_stride = static_cast<ptrdiff_t>(t.dest_stride),
      .source_stride = static_cast<ptrdiff_t>(t.source_stride),
      .count = t.count,
      .value = single ? unpack(mine, 0, width) : 0,
      .op = t.signal_op,
      .pe = peer(t.distance)};
  if (takes_qp(f)) plan.qp = t.qp ? *t.qp : some_qp(seed);
  if (single && !outgoing) {
    batch.call(f, plan, unpack(arriving, 0, width));
    return;
  }
  std::optional<SignalWord> signal;
  if (f.op == Op::kPutSignal) {
    signal.emplace(batch, seed, t.signal_op);
    plan.signal = signal->where;
    plan.value = signal->operand;
  }
  batch.call(f, plan);
  batch.expect(plan.dest, new_dest);
  if (!t.checks_on_return) return;

  if (f.variant != Variant::kNbi && outgoing) {
    batch.overwrite(f.form, plan.source, padding(t.source_stride, 3));
  }
  if (signal) signal->await(batch, api(f.form, "signal_wait_until"));
  if (signal || (f.variant != Variant::kNbi && !outgoing)) {
    batch.expect_now(f.form, plan.dest, new_dest);
  }
}

void add_signal(Batch& batch, const Function& f, int signal_op) {
  if (f.variant == Variant::kSet) signal_op = NVSHMEM_SIGNAL_SET;
  const uint64_t seed = batch.begin(f, signal_op == NVSHMEM_SIGNAL_SET ? "set" : "add");
  const SignalWord signal(batch, seed, signal_op);
  const auto unless_tested = [&](Op op, const char* stem) -> const Function& {
    return f.op == op ? f : api(f.form, stem);
  };
  if (my_pe() % 2 == 0) batch.delay(f.form, 50);
  batch.call(unless_tested(Op::kSignal, "signal_op"), {.signal = signal.where,
                                                       .value = signal.operand,
                                                       .op = signal_op,
                                                       .pe = peer(1),
                                                       .qp = takes_qp(f) ? some_qp(seed) : 0});
  signal.await(batch, unless_tested(Op::kSignalWait, "signal_wait_until"));
  batch.expect_now(f.form, signal.where, pack({signal.last}));
  if (f.op == Op::kSignalFetch) batch.call(f, {.signal = signal.where}, signal.last);
}

}  // namespace conformance
