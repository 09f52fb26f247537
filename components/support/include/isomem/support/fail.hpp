// Throws an Error with a formatted message. It is apart from error.hpp, which must not use {fmt}.
#pragma once

#include <fmt/core.h>

#include <isomem/support/error.hpp>
#include <utility>

namespace isomem::support {

template <class... Arguments>
[[noreturn]] void fail(isomem_status status, fmt::format_string<Arguments...> format,
                       Arguments&&... arguments) {
  throw Error(status, fmt::format(format, std::forward<Arguments>(arguments)...));
}

}  // namespace isomem::support
