// Checks a collective's arrays, and runs it on them directly or by staging.
#include "collectives.hpp"

#include "operand.hpp"
#include "staging.hpp"

namespace isomem::python {
namespace {

template <auto on_host, auto on_stream>
void unrooted(const Buffers& call) {
  if (call.stream == kHost) {
    on_host(call.team, call.dest, call.source, call.bytes);
  } else {
    on_stream(call.team, call.dest, call.source, call.bytes, handle_of(call.stream));
  }
}

template <auto on_host, auto on_stream>
void rooted(const Buffers& call) {
  if (call.stream == kHost) {
    on_host(call.team, call.dest, call.source, call.bytes, call.root);
  } else {
    on_stream(call.team, call.dest, call.source, call.bytes, call.root, handle_of(call.stream));
  }
}

// One PE's call of a collective.
class Member {
 public:
  Member(int team, Stream stream) : job_(Job::get()), team_(team), stream_(stream) {
    Guard guard(CallKind::kCollective);
    rank_ = nvshmem_team_my_pe(team);
    size_ = nvshmem_team_n_pes(team);
    guard.check();
    if (rank_ < 0) refuse("team is {}, which is no team of this PE", team);
  }

  size_t size() const { return size_; }

  bool is_root(int root) const {
    if (root < 0 || root >= size_) refuse("root is {}, but the team has {} members", root, size_);
    return root == rank_;
  }

  Operand input(const char* name, nb::handle array) const {
    Operand operand(job_, name, array, stream_);
    operand.require_contiguous();
    return operand;
  }

  Operand output(const char* name, nb::handle array) const {
    Operand operand = input(name, array);
    operand.require_writable();
    return operand;
  }

  void require_part_for_each_member(const Operand& whole, const Operand& part) const {
    whole.require_type_of(part);
    if (whole.count() == part.count() * size_) return;
    refuse("{} has {} elements, but must have {}: the {} of {} for each of {} members",
           whole.name(), whole.count(), part.count() * size_, part.count(), part.name(), size_);
  }

  // Whether the processor that runs the call can use the array where no symmetric one is needed.
  bool reaches(const Operand& operand) const {
    return operand.is_symmetric() || operand.count() == 0 ||
           operand.is_on_gpu() == (stream_ != kHost || job_.heap_is_on_gpu());
  }

  Stager stager() const { return {job_, team_, stream_}; }

  // Staging is all or nothing, so that members whose arrays are alike make the same calls.
  enum Route : bool { kStaged, kDirect };
  static Route direct_if(bool condition) { return condition ? kDirect : kStaged; }

  // An array that this PE lacks is null.
  void run(CollectiveFunction function, const Operand* dest, const Operand* source, size_t bytes,
           Parts parts, Route route, int root = 0) const {
    const Buffers call{team_,
                       dest != nullptr ? dest->data() : nullptr,
                       source != nullptr ? source->data() : nullptr,
                       bytes,
                       root,
                       stream_};
    if (route == kDirect || bytes == 0) {
      return call_library(CallKind::kCollective, [&](Guard&) { function(call); });
    }
    if (dest != nullptr && source != nullptr) require_no_partial_overlap(*dest, *source, bytes);
    const auto is_on_host = [](const Operand* operand) {
      return operand != nullptr && operand->is_private_host_memory();
    };
    const bool must_wait = stream_ == kHost || is_on_host(dest) || is_on_host(source);
    const Stager own = stager();
    call_library(CallKind::kCollective, [&](Guard& guard) {
      run_in_pieces(own, function, call, parts, guard);
      if (must_wait) own.wait(guard);
    });
  }

  // The other members cannot know whether the root's array is symmetric. A call of one piece looks
  // the same to them either way, and a longer one is always staged. So is a host call with a GPU,
  // since staging turns it into a stream call.
  Route rooted_route(bool arrays_suit, size_t bytes, Parts parts) const {
    const Stager own = stager();
    return direct_if(arrays_suit && own.stream() == stream_ && is_one_piece(own, bytes, parts));
  }

 private:
  // A piece is read before it is written, so arrays may overlap by whole parts.
  static void require_no_partial_overlap(const Operand& dest, const Operand& source, size_t part) {
    if (dest.data() >= source.data() + source.bytes() ||
        source.data() >= dest.data() + dest.bytes())
      return;
    if (std::abs(dest.data() - source.data()) % part != 0) refuse("dest and source overlap partly");
  }

  const Job& job_;
  int team_;
  Stream stream_;
  int rank_;
  int size_;
};

void require_table(const Operand& table, dlpack::Type type, size_t count, const char* expected) {
  if (table.type() != type) {
    throw nb::type_error(fmt::format("{} has the dtype {}, but must be {}", table.name(),
                                     name_of(table.type()), expected)
                             .c_str());
  }
  if (table.count() != count) {
    refuse("{} has {} elements, but must be {}", table.name(), table.count(), expected);
  }
}

size_t row_bytes_of(const Operand& array) {
  if (array.shape().empty()) refuse("{} must have at least one dimension", array.name());
  size_t bytes = array.element_bytes();
  for (const int64_t length : array.shape().subspan(1)) bytes *= length;
  if (bytes == 0) refuse("the rows of {} are empty", array.name());
  return bytes;
}

template <auto on_host, auto on_stream>
void synchronize(int team, Stream stream) {
  Job::get();
  call_library(CallKind::kCollective, [&](Guard&) {
    if (stream == kHost) {
      on_host(team);
    } else {
      on_stream(team, handle_of(stream));
    }
  });
}

}  // namespace

void allreduce(nb::handle dest, nb::handle source, const char* op, int team, Stream stream) {
  const Member member(team, stream);
  const Operand to = member.output("dest", dest);
  const Operand from = source.is_none() ? to : member.input("source", source);
  to.require_type_of(from);
  to.require_shape_of(from);
  member.run(find_reduction(to.type(), op).allreduce, &to, &from, to.bytes(),
             {1, 1, /*works_in_place=*/true},
             Member::direct_if(to.is_symmetric() && from.is_symmetric()));
}

void reduce_scatter(nb::handle dest, nb::handle source, const char* op, int team, Stream stream) {
  const Member member(team, stream);
  const Operand to = member.output("dest", dest);
  const Operand from = member.input("source", source);
  member.require_part_for_each_member(from, to);
  member.run(find_reduction(to.type(), op).reduce_scatter, &to, &from, to.bytes(),
             {member.size(), 1}, Member::direct_if(from.is_symmetric() && member.reaches(to)));
}

void allgather(nb::handle dest, nb::handle source, int team, Stream stream) {
  const Member member(team, stream);
  const Operand to = member.output("dest", dest);
  const Operand from = member.input("source", source);
  member.require_part_for_each_member(to, from);
  member.run(unrooted<nvshmem_fcollectmem, nvshmemx_fcollectmem_on_stream>, &to, &from,
             from.bytes(), {1, member.size()},
             Member::direct_if(to.is_symmetric() && member.reaches(from)));
}

void alltoall(nb::handle dest, nb::handle source, int team, Stream stream) {
  const Member member(team, stream);
  const Operand to = member.output("dest", dest);
  const Operand from = source.is_none() ? to : member.input("source", source);
  to.require_type_of(from);
  to.require_shape_of(from);
  if (to.count() % member.size() != 0) {
    refuse("dest has {} elements, which do not divide among {} members", to.count(), member.size());
  }
  member.run(unrooted<nvshmem_alltoallmem, nvshmemx_alltoallmem_on_stream>, &to, &from,
             to.bytes() / member.size(), {member.size(), member.size()},
             Member::direct_if(to.is_symmetric() && member.reaches(from)));
}

void broadcast(nb::handle dest, nb::handle source, int root, int team, Stream stream) {
  const Member member(team, stream);
  const Operand to = member.output("dest", dest);
  const bool is_root = member.is_root(root);
  const Operand from = source.is_none() || !is_root ? to : member.input("source", source);
  to.require_type_of(from);
  to.require_shape_of(from);
  // The route depends on dest alone, which all members have.
  const bool copies_first = to.is_symmetric() && !member.reaches(from);
  if (copies_first) {
    const Stager stager = member.stager();
    call_library(CallKind::kLocal, [&](Guard& guard) {
      stager.copy({to.data()}, {from.data()}, 1, to.bytes(), guard);
      stager.wait(guard);
    });
  }
  const Operand* const origin = copies_first ? &to : &from;
  member.run(rooted<nvshmem_broadcastmem, nvshmemx_broadcastmem_on_stream>, &to,
             is_root ? origin : nullptr, to.bytes(), {1, 1, /*works_in_place=*/true},
             Member::direct_if(to.is_symmetric()), root);
}

void gather(nb::handle dest, nb::handle source, int root, int team, Stream stream) {
  const Member member(team, stream);
  const Operand from = member.input("source", source);
  std::optional<Operand> to;
  if (member.is_root(root)) {
    member.require_part_for_each_member(to.emplace(member.output("dest", dest)), from);
  }
  const Parts parts{1, member.size()};
  const bool suits = member.reaches(from) && (!to || to->is_symmetric());
  member.run(rooted<nvshmemx_gathermem, nvshmemx_gathermem_on_stream>, to ? &*to : nullptr, &from,
             from.bytes(), parts, member.rooted_route(suits, from.bytes(), parts), root);
}

void scatter(nb::handle dest, nb::handle source, int root, int team, Stream stream) {
  const Member member(team, stream);
  const Operand to = member.output("dest", dest);
  std::optional<Operand> from;
  if (member.is_root(root)) {
    member.require_part_for_each_member(from.emplace(member.input("source", source)), to);
  }
  const Parts parts{member.size(), 1};
  const bool suits = member.reaches(to) && (!from || from->is_symmetric());
  member.run(rooted<nvshmemx_scattermem, nvshmemx_scattermem_on_stream>, &to,
             from ? &*from : nullptr, to.bytes(), parts,
             member.rooted_route(suits, to.bytes(), parts), root);
}

void alltoallv(nb::handle dest, nb::handle source, nb::handle send, nb::handle received,
               nb::handle overflowed, int team, Stream stream) {
  const Member member(team, stream);
  const Operand to = member.output("dest", dest);
  const Operand from = member.input("source", source);
  const Operand sent = member.input("send", send);
  const Operand got = member.output("received", received);
  to.require_type_of(from);
  const size_t row_bytes = row_bytes_of(from);
  if (row_bytes_of(to) != row_bytes) refuse("the rows of dest and source differ in size");
  for (const Operand* table : {&sent, &got}) {
    require_table(*table, {dlpack::kInt, 64, 1}, 2 * member.size(),
                  "int64, with an offset and a count for each member");
  }
  std::optional<Operand> flag;
  if (!overflowed.is_none()) {
    require_table(flag.emplace(member.output("overflowed", overflowed)), {dlpack::kInt, 32, 1}, 1,
                  "one int32");
  }
  for (const Operand* written : {&to, &got, flag ? &std::as_const(*flag) : &got}) {
    if (member.reaches(*written)) continue;
    refuse("{} must be in the same kind of memory as the heap", written->name());
  }

  // The counts may be known only to the GPU, so what is staged must fit as a whole.
  const Stager stager = member.stager();
  const bool stages_source = !from.is_symmetric();
  const bool stages = stages_source || !sent.is_symmetric();
  const size_t table_room = (sent.bytes() + 255) / 256 * 256;
  if (stages && table_room + (stages_source ? from.bytes() : 0) > stager.capacity()) {
    refuse(
        "source and send do not fit in the team's staging buffer of {} bytes; make them symmetric",
        stager.capacity());
  }
  char* const table = stages ? stager.buffer() : sent.data();
  char* const rows = stages_source ? stager.buffer() + table_room : from.data();
  const Stream queue = stages ? stager.stream() : stream;
  const bool must_wait =
      queue != stream || from.is_private_host_memory() || sent.is_private_host_memory();
  const size_t capacity = to.bytes() / row_bytes;
  call_library(CallKind::kCollective, [&](Guard& guard) {
    if (stages) stager.copy({table}, {sent.data()}, 1, sent.bytes(), guard);
    if (stages_source) stager.copy({rows}, {from.data()}, 1, from.bytes(), guard);
    const auto* const ranges = reinterpret_cast<const isomem_range*>(table);
    auto* const arrivals = reinterpret_cast<isomem_range*>(got.data());
    auto* const overflow = flag ? reinterpret_cast<int*>(flag->data()) : nullptr;
    if (queue == kHost) {
      isomem_alltoallv(team, to.data(), capacity, rows, ranges, arrivals, row_bytes, overflow);
    } else {
      isomem_alltoallv_on_stream(team, to.data(), capacity, rows, ranges, arrivals, row_bytes,
                                 overflow, handle_of(queue));
    }
    if (must_wait) stager.wait(guard);
  });
}

void barrier(int team, Stream stream) {
  const auto call = [&] { synchronize<nvshmem_barrier, nvshmemx_barrier_on_stream>(team, stream); };
  if (stream != kHost) return call();
  Job::get().in_flight().drop_after(call);
}

void sync(int team, Stream stream) {
  synchronize<nvshmem_team_sync, nvshmemx_team_sync_on_stream>(team, stream);
}

}  // namespace isomem::python
