// Exceptions inside a component, a status and a message at its C boundary.
#pragma once

#include <isomem/abi/base.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <new>
#include <stdexcept>
#include <string>

namespace isomem::support {

class Error : public std::runtime_error {
 public:
  Error(isomem_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  isomem_status status() const { return status_; }

 private:
  isomem_status status_;
};

// The error for a system call that has just failed.
inline Error system_error(const std::string& what) {
  const int code = errno;
  return {code == ENOMEM ? ISOMEM_ERROR_OUT_OF_MEMORY : ISOMEM_ERROR_INTERNAL,
          what + ": " + std::strerror(code)};
}

// Runs `body` at a C boundary.
template <class Body>
isomem_status to_status(isomem_error* error, Body&& body) noexcept {
  const auto fail = [error](isomem_status status, const char* message) {
    std::snprintf(error->message, sizeof error->message, "%s", message);
    return status;
  };
  try {
    body();
    return ISOMEM_OK;
  } catch (const Error& failure) {
    return fail(failure.status(), failure.what());
  } catch (const std::bad_alloc&) {
    return fail(ISOMEM_ERROR_OUT_OF_MEMORY, "out of host memory");
  } catch (const std::exception& failure) {
    return fail(ISOMEM_ERROR_INTERNAL, failure.what());
  }
}

// For a destructor or another clean-up, which has nobody to report a failure to.
template <class Body>
void ignore_errors(Body&& body) noexcept {
  isomem_error ignored;
  to_status(&ignored, body);
}

// Calls across a C boundary: check(isomem_heap_free, heap, block).
template <class Function, class... Arguments>
void check(Function function, Arguments... arguments) {
  isomem_error error;
  error.message[0] = '\0';
  const isomem_status status = function(arguments..., &error);
  if (status != ISOMEM_OK) throw Error(status, error.message);
}

}  // namespace isomem::support
