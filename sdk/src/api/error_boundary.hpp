// Turns exceptions into what the API reports: a status, a call of the handler, or the job's end.
#pragma once

#include <isomem/api/extensions.h>

#include <isomem/support/error.hpp>
#include <type_traits>

namespace isomem::sdk {

struct ErrorHandler {
  void (*function)(void* context, const char* call, int status, const char* message);
  void* context;
};
// The program's error handler. Its function is null if none is installed.
ErrorHandler error_handler();

// This thread's isomem_caller, or null.
const isomem_caller* current_caller();
// Its call_site, or null.
const char* call_site_of_caller();

// Call these in a catch block. If there is a caller or an error handler, both pass it the exception
// and return. Otherwise both print the error, and the second then ends the job.
int report_failure(const char* call) noexcept;
void end_job_for_failure(const char* call) noexcept;

// For a call that returns a status. If `body` returns one, that is passed on without a report.
template <class Body>
int or_status(const char* call, Body&& body) noexcept {
  try {
    if constexpr (!std::is_void_v<decltype(body())>) return body();
    body();
    return ISOMEM_OK;
  } catch (...) {
    return report_failure(call);
  }
}

// For a call that cannot return a status. If a handler takes the error, the result is zero.
template <class Body>
auto or_end_job(const char* call, Body&& body) noexcept -> decltype(body()) {
  try {
    return body();
  } catch (...) {
    end_job_for_failure(call);
    return decltype(body())();
  }
}

// The same, for a call where zero would look like a valid result.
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

// Sizes saturate at this value instead of wrapping, so that no check takes a huge one for small.
inline constexpr size_t kSaturatedSize = size_t{1} << 47;

inline size_t byte_count(size_t count, size_t unit) {
  return count < kSaturatedSize && count * unit < kSaturatedSize ? count * unit : kSaturatedSize;
}

}  // namespace isomem::sdk
