// Checks the arrays of a put or get, and chooses the call's form.
#include "transfers.hpp"

#include "operand.hpp"

namespace isomem::python {
namespace {

template <class Function>
struct Forms {
  Function blocking;
  Function non_blocking;
};
template <class Function>
Forms(Function, Function) -> Forms<Function>;

struct Transfer {
  // `role` is that of the local array.
  Transfer(nb::handle dest, nb::handle source, InFlight::Role role, Stream queue)
      : job(Job::get()),
        to(job, "dest", dest, queue),
        from(job, "source", source, queue),
        local(role == InFlight::kDest ? to : from),
        local_array(role == InFlight::kDest ? dest : source),
        local_role(role),
        stream(queue) {
    to.require_contiguous();
    from.require_contiguous();
    to.require_writable();
    to.require_type_of(from);
    to.require_shape_of(from);
    (role == InFlight::kDest ? from : to).require_symmetric();
  }

  // Calls one of the four forms with dest, source, the size and `rest`.
  template <class OnHost, class OnStream, class... Rest>
  void run(Forms<OnHost> on_host, Forms<OnStream> on_stream, bool blocking, Rest... rest) const {
    const bool may_be_freed = !blocking && local.count() != 0 && !job.is_in_block(local.data());
    if (stream != kHost) {
      // A framework gives a dropped array's memory to the stream's next kernel, so the transfer
      // must have finished with it by then.
      return enqueue(blocking || may_be_freed ? on_stream.blocking : on_stream.non_blocking,
                     rest...);
    }
    const auto start = [&] {
      const OnHost function = blocking ? on_host.blocking : on_host.non_blocking;
      call_library(CallKind::kLocal,
                   [&](Guard&) { function(to.data(), from.data(), to.bytes(), rest...); });
    };
    if (!may_be_freed) return start();
    job.in_flight().keep_after(
        start, {nb::borrow(local_array), local.capsule(), local.bytes(), local_role});
  }

  template <class OnStream, class... Rest>
  void enqueue(OnStream function, Rest... rest) const {
    const bool must_wait = to.is_private_host_memory() || from.is_private_host_memory();
    call_library(CallKind::kLocal, [&](Guard& guard) {
      function(to.data(), from.data(), to.bytes(), rest..., handle_of(stream));
      if (must_wait && job.gpu() != nullptr) job.gpu()->wait_for(stream, guard);
    });
  }

  Job& job;
  const Operand to;
  const Operand from;
  const Operand& local;
  const nb::handle local_array;
  const InFlight::Role local_role;
  const Stream stream;
};

uint64_t* signal_word(nb::handle array, Stream stream) {
  const Operand signal(Job::get(), "signal", array, stream);
  const dlpack::Type type = signal.type();
  if (type != dlpack::Type{dlpack::kUint, 64, 1} && type != dlpack::Type{dlpack::kInt, 64, 1}) {
    throw nb::type_error(
        fmt::format("signal has the dtype {}, but must be uint64 or int64", name_of(type)).c_str());
  }
  if (signal.count() != 1) refuse("signal has {} elements, but must have one", signal.count());
  signal.require_symmetric();
  return reinterpret_cast<uint64_t*>(signal.data());
}

}  // namespace

void put(nb::handle dest, nb::handle source, int pe, bool blocking, Stream stream) {
  const Transfer transfer(dest, source, InFlight::kSource, stream);
  transfer.run(Forms{nvshmem_putmem, nvshmem_putmem_nbi},
               Forms{nvshmemx_putmem_on_stream, nvshmemx_putmem_nbi_on_stream}, blocking, pe);
}

void get(nb::handle dest, nb::handle source, int pe, bool blocking, Stream stream) {
  const Transfer transfer(dest, source, InFlight::kDest, stream);
  transfer.run(Forms{nvshmem_getmem, nvshmem_getmem_nbi},
               Forms{nvshmemx_getmem_on_stream, nvshmemx_getmem_nbi_on_stream}, blocking, pe);
}

void put_signal(nb::handle dest, nb::handle source, nb::handle signal, uint64_t value,
                int operation, int pe, bool blocking, Stream stream) {
  const Transfer transfer(dest, source, InFlight::kSource, stream);
  transfer.run(Forms{nvshmem_putmem_signal, nvshmem_putmem_signal_nbi},
               Forms{nvshmemx_putmem_signal_on_stream, nvshmemx_putmem_signal_nbi_on_stream},
               blocking, signal_word(signal, stream), value, operation, pe);
}

void send_signal(nb::handle signal, uint64_t value, int operation, int pe, Stream stream) {
  uint64_t* const word = signal_word(signal, stream);
  call_library(CallKind::kLocal, [&](Guard&) {
    if (stream == kHost) return nvshmemx_signal_op(word, value, operation, pe);
    nvshmemx_signal_op_on_stream(word, value, operation, pe, handle_of(stream));
  });
}

}  // namespace isomem::python
