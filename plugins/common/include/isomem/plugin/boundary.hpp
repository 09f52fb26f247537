// What the plugins in this tree share. Like them, it depends on the C interfaces alone.
#pragma once

#include <isomem/abi/services.h>

#include <cstdio>
#include <stdexcept>
#include <string>

namespace isomem::plugin {

struct Failure : std::runtime_error {
  Failure(isomem_status code, const std::string& message) : runtime_error(message), status(code) {}
  isomem_status status;
};

// Runs `body` for an entry of a plugin's table, which no exception may leave.
template <class Body>
isomem_status guarded(isomem_error* error, Body&& body) noexcept {
  try {
    body();
    return ISOMEM_OK;
  } catch (const std::exception& thrown) {
    std::snprintf(error->message, sizeof error->message, "%s", thrown.what());
    const auto* failure = dynamic_cast<const Failure*>(&thrown);
    return failure != nullptr ? failure->status : ISOMEM_ERROR_INTERNAL;
  }
}

// A setting's value, or `if_unset`.
inline std::string setting(const isomem_services& services, const char* name,
                           const char* if_unset = "") {
  const char* value = services.setting(services.context, name);
  return value != nullptr ? value : if_unset;
}

}  // namespace isomem::plugin
