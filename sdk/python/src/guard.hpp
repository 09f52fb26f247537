// Calls the library for Python: its errors become exceptions, and its waits run signal handlers.
#pragma once

#include <isomem/abi/state.h>
#include <nanobind/nanobind.h>
#include <nvshmem_host.h>

#include <isomem/support/fail.hpp>
#include <optional>
#include <string>

namespace isomem::python {

namespace nb = nanobind;

template <class... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  support::fail(ISOMEM_ERROR_INVALID_VALUE, format, std::forward<Arguments>(arguments)...);
}

// A collective that gives up half way leaves its PE out of step with the others.
enum class CallKind { kLocal, kCollective };

// Takes the errors of this thread's library calls for a scope. Make and destroy it with the GIL.
class Guard {
 public:
  explicit Guard(CallKind kind);
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;
  ~Guard();

  // Throws if a call has failed. It needs no GIL.
  void check();
  // Runs Python's signal handlers, and says whether one has raised. It takes the GIL.
  bool is_interrupted();

  // Sets the place that reports name for the calls in this scope.
  void set_call_site(std::string site);

  // The number of guards in all threads.
  static int count();

 private:
  CallKind kind_;
  isomem_caller caller_;
  std::string call_site_;
  const isomem_caller* outer_;
  std::optional<support::Error> error_;
  std::optional<nb::python_error> interruption_;
};

// Runs work(guard) without the GIL.
template <class Work>
void call_library(CallKind kind, Work&& work) {
  Guard guard(kind);
  const nb::gil_scoped_release released;
  work(guard);
  guard.check();
}

// The line of the program that has called the package. It needs the GIL.
std::string find_call_site();

// The sanitizer's reports can name any call. So in a job that has it, every Guard finds its line.
void note_job_state(const isomem_state& state);

// Call this once, before any Guard is made.
void prepare_guards();

// Whether a signal has interrupted a collective, and the only way on is to exit.
bool is_out_of_step();

}  // namespace isomem::python
