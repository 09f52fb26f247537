// Where an error leaves the library: as a status, or as the end of the job.
#pragma once

#include <isomem/support/error.hpp>

namespace isomem::sdk {

struct ErrorHandler {
  void (*function)(void* context, const char* call, int status, const char* message);
  void* context;
};
// The program's, whose function is null if it has none.
ErrorHandler error_handler();

// Both are for a catch block. They give the exception that it has caught to the program's handler,
// and return; with none, they print it.
int report_failure(const char* call) noexcept;
void end_job_for_failure(const char* call) noexcept;

// For a call that returns a status.
template <class Body>
int or_status(const char* call, Body&& body) noexcept {
  try {
    body();
    return ISOMEM_OK;
  } catch (...) {
    return report_failure(call);
  }
}

// For a call that has no way to tell its caller.
template <class Body>
auto or_end_job(const char* call, Body&& body) noexcept -> decltype(body()) {
  try {
    return body();
  } catch (...) {
    end_job_for_failure(call);
    return decltype(body())();
  }
}

// The same, where a zero would pass for an answer.
template <class Result, class Body>
Result or_end_job(const char* call, Result if_handled, Body&& body) noexcept {
  or_end_job(call, [&] { if_handled = body(); });
  return if_handled;
}

[[noreturn]] void fail_for_null(const char* argument);

template <class T>
T& required(T* pointer, const char* argument) {
  if (pointer != nullptr) return *pointer;
  fail_for_null(argument);
}

// Sizes stop here rather than wrap, so that no check mistakes a huge one for a small one.
inline constexpr size_t kSaturatedSize = size_t{1} << 47;

inline size_t byte_count(size_t count, size_t unit) {
  return count < kSaturatedSize && count * unit < kSaturatedSize ? count * unit : kSaturatedSize;
}

}  // namespace isomem::sdk
