// The extension module isomem._core. Its signatures are in _core.pyi.
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstdio>
#include <isomem/support/cuda/availability.hpp>

#include "arguments.hpp"
#include "collectives.hpp"
#include "operand.hpp"
#include "transfers.hpp"

namespace isomem::python {
namespace {

using TypeTuple = std::tuple<uint8_t, uint8_t, uint16_t>;

TypeTuple to_tuple(dlpack::Type type) { return {type.code, type.bits, type.lanes}; }
uintptr_t to_number(const void* address) { return reinterpret_cast<uintptr_t>(address); }
char* to_address(uintptr_t number) {
  return reinterpret_cast<char*>(number);  // NOLINT(performance-no-int-to-ptr)
}

void raise_in_python(const std::exception_ptr& exception, void*) {
  try {
    std::rethrow_exception(exception);
  } catch (const support::Error& error) {
    const nb::object type = nb::module_::import_("isomem._errors").attr("type_for")(error.status());
    PyErr_Format(type.ptr(), "%s", error.what());
  }
}

// With a handler, the PE survives the failure of another. Python's calls never reach it, so this
// is an error of other code that may not check for one.
void end_job_for_foreign_error(void*, const char* call, int, const char* message) {
  std::fprintf(stderr, "isomem: error: %s: %s\n", call, message);
  nvshmem_global_exit(EXIT_FAILURE);
}

void define_job(nb::module_& module) {
  module.def("open_job", Job::open);
  module.def("close_job", Job::close);
  module.def("is_open", [] { return Job::find() != nullptr; });
  module.def("gpu", [] { return Job::get().gpu() != nullptr ? Job::get().gpu()->ordinal() : -1; });
  module.def("heap_is_on_gpu", [] { return Job::get().heap_is_on_gpu(); });
  module.def("survive_failures",
             [] { isomem_set_error_handler(end_job_for_foreign_error, nullptr); });
  module.def("has_current_context", support::has_current_context);
  module.def("without_current_context",
             [](nb::handle work) { without_current_context([&] { work(); }); });
  module.def("guarded", [](nb::handle function, const nb::tuple& arguments, bool is_collective) {
    Guard guard(is_collective ? CallKind::kCollective : CallKind::kLocal);
    if (is_collective) guard.set_call_site(find_call_site());  // It may register a buffer.
    nb::object result = function(*arguments);
    guard.check();
    return result;
  });
  module.def("quiet", [] { Job::get().in_flight().quiet(); });
  module.def("flush", [] { Job::get().in_flight().flush(); });
  module.def("wait_for_stream", [](Stream stream) {
    const Gpu* const gpu = Job::get().gpu();
    if (gpu == nullptr) return;
    call_library(CallKind::kLocal, [&](Guard& guard) { gpu->wait_for(stream, guard); });
  });
  module.def("order_streams", [](Stream earlier, Stream later) {
    if (const Gpu* const gpu = Job::get().gpu()) gpu->order(earlier, later);
  });
}

void define_arrays(nb::module_& module) {
  nb::class_<View>(module, "View")
      .def("__init__",
           [](View* self, const View& base, int64_t offset, const TypeTuple& type,
              std::vector<int64_t> shape, std::vector<int64_t> strides) {
             const auto [code, bits, lanes] = type;
             new (self)
                 View(base, offset, {code, bits, lanes}, std::move(shape), std::move(strides));
           })
      .def("_address", [](const View& self) { return to_number(self.tensor().data); })
      .def("_lend", [](const View& self) { self.job().lend(self.memory); })
      .def("_capsule", make_capsule<dlpack::Managed>)
      .def("_versioned_capsule", make_capsule<dlpack::VersionedManaged>);
  module.def("allocate", [](size_t bytes, size_t alignment, bool zeroed) {
    return View(Job::get().allocate(bytes, alignment, Job::Contents{zeroed}), {});
  });
  module.def("collect", [] { return Job::get().collect(); });
  module.def("alias", [](uintptr_t data, size_t bytes, uintptr_t original, nb::object owner) {
    return View(Job::get().alias(to_address(data), bytes, to_address(original)), std::move(owner));
  });
  module.def(
      "describe",
      [](const char* name, nb::handle array, Stream stream) {
        const Operand operand(Job::get(), name, array, stream);
        const std::vector<int64_t> shape(operand.shape().begin(), operand.shape().end());
        return nb::make_tuple(to_number(operand.data()), to_tuple(operand.type()), shape,
                              operand.strides(), operand.is_on_gpu(), operand.is_symmetric(),
                              operand.is_read_only());
      },
      nb::arg(), nb::arg().none(), nb::arg());
}

}  // namespace
}  // namespace isomem::python

NB_MODULE(_core, module) {
  using namespace isomem::python;
  nb::set_leak_warnings(false);  // Frameworks keep arrays alive beyond the interpreter's end.
  nb::register_exception_translator(raise_in_python);
  prepare_guards();
  define_job(module);
  define_arrays(module);

  define_checked(module, "allreduce", allreduce, "dest", "source", "op", "team", "stream");
  define_checked(module, "reduce_scatter", reduce_scatter, "dest", "source", "op", "team",
                 "stream");
  define_checked(module, "allgather", allgather, "dest", "source", "team", "stream");
  define_checked(module, "alltoall", alltoall, "dest", "source", "team", "stream");
  define_checked(module, "broadcast", broadcast, "dest", "source", "root", "team", "stream");
  define_checked(module, "gather", gather, "dest", "source", "root", "team", "stream");
  define_checked(module, "scatter", scatter, "dest", "source", "root", "team", "stream");
  define_checked(module, "alltoallv", alltoallv, "dest", "source", "send", "received", "overflowed",
                 "team", "stream");
  define_checked(module, "barrier", barrier, "team", "stream");
  define_checked(module, "sync", isomem::python::sync, "team", "stream");
  define_checked(module, "put", put, "dest", "source", "pe", "blocking", "stream");
  define_checked(module, "get", isomem::python::get, "dest", "source", "pe", "blocking", "stream");
  define_checked(module, "put_signal", put_signal, "dest", "source", "signal", "value", "op", "pe",
                 "blocking", "stream");
  define_checked(module, "signal", send_signal, "signal", "value", "op", "pe", "stream");
}
