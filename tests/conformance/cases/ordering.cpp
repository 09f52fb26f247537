// The cases for fence, quiet, flush, barrier and sync.
#include <fmt/core.h>

#include "cases/cases.hpp"

namespace conformance {
namespace {

// Sets a flag on PE me + distance with a plain put, and waits until this PE's own flag is set.
void pass_flag(Batch& batch, Form form, int distance, int qp = NVSHMEMX_QP_DEFAULT) {
  const Buffer flag = batch.holding(Space::kSymmetric, pack({0}));
  batch.call(api(form, qp == NVSHMEMX_QP_DEFAULT ? "uint64_p" : "qp_uint64_p"),
             {.dest = flag, .value = 1, .pe = peer(distance), .qp = qp});
  batch.call(api(form, "uint64_wait_until"), {.dest = flag, .cmp = NVSHMEM_CMP_EQ, .value = 1});
  batch.expect(flag, pack({1}));
}

}  // namespace

Plan ordering_plan(Batch& batch, const QpChoice& qps, int pe) {
  const std::vector<uint64_t> listed(qps.listed.begin(), qps.listed.end());
  if (listed.empty()) return {};
  return {.source = batch.holding(Space::kPrivate, pack(listed, sizeof(nvshmemx_qp_handle_t))),
          .count = listed.size(),
          .pe = qps.names_all_pes ? NVSHMEMX_PE_ALL : pe};
}

void add_ordering(Batch& batch, const Function& f, const Function& put, size_t bytes,
                  const QpChoice& qps) {
  const int qp = qps.qp;
  std::string detail = fmt::format("{} bytes by {}", bytes, put.name);
  if (takes_qp(put)) detail += fmt::format(" on handle {}", qp);
  for (const int listed : qps.listed) detail += fmt::format(", listing {}", listed);
  if (qps.names_all_pes) detail += ", for all PEs";
  const uint64_t seed = batch.begin(f, detail);
  const auto message = [&](int pe, int number) { return noise(mix(seed, pe, number), bytes); };
  const Buffer receive_buffer = batch.buffer(Space::kSymmetric, bytes);
  const auto send = [&](int number) {
    const Buffer source = batch.holding(Space::kPrivate, message(my_pe(), number));
    batch.call(put,
               {.dest = receive_buffer, .source = source, .count = bytes, .pe = peer(1), .qp = qp});
    batch.call(f, ordering_plan(batch, qps, peer(1)));
    batch.overwrite(f.form, source, f.op == Op::kFence ? Bytes() : message(my_pe(), -1));
    batch.expect(receive_buffer, message(peer(-1), number));
  };
  send(0);
  if (f.op == Op::kFlush) return;
  if (f.op == Op::kFence) {
    send(1);
    pass_flag(batch, f.form, 1, qp);
    return batch.expect_now(f.form, receive_buffer, message(peer(-1), 1));
  }

  // After a quiet, a third PE can read the message too, and a non-blocking get has its data.
  pass_flag(batch, f.form, 2);
  const Buffer fetched = batch.buffer(Space::kPrivate, bytes);
  batch.call(api(f.form, takes_qp(put) ? "qp_uchar_get_nbi" : "getmem_nbi"),
             {.dest = fetched, .source = receive_buffer, .count = bytes, .pe = peer(-1), .qp = qp});
  batch.call(f, ordering_plan(batch, qps, peer(-1)));
  batch.expect_now(f.form, fetched, message(peer(-2), 0));
}

void add_barrier(Batch& batch, const Function& f, const Team& team) {
  constexpr size_t kMessageBytes = 24;
  const uint64_t seed = batch.begin(f, fmt::format("team {}", team.name));
  const Buffer from_neighbour = batch.buffer(Space::kSymmetric, kMessageBytes);
  const Buffer from_latest = batch.buffer(Space::kSymmetric, kMessageBytes);
  const int rank = team.rank();
  if (rank < 0) return;

  const int latest = static_cast<int>(seed % team.size());
  const auto message_of = [&](int member) { return noise(mix(seed, member), kMessageBytes); };
  const Buffer message = batch.holding(Space::kPrivate, message_of(rank));
  const auto send = [&](Buffer dest, int pe) {
    batch.call(api(f.form, "putmem_nbi"),
               {.dest = dest, .source = message, .count = kMessageBytes, .pe = pe});
  };
  if (rank == latest) {
    batch.delay(f.form, 100);
    for (const int pe : team.members) send(from_latest, pe);
  }
  send(from_neighbour, team.members[(rank + 1) % team.size()]);
  if (f.op == Op::kSync) batch.call(api(f.form, "quiet"), {});
  batch.call(f, {.team = team.handle});
  batch.expect_now(f.form, from_latest, message_of(latest));
  batch.expect_now(f.form, from_neighbour, message_of((rank + team.size() - 1) % team.size()));
}

}  // namespace conformance
