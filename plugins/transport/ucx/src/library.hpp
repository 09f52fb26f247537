// UCX's functions, looked up on first use. The plugin does not link to UCX, because loading UCX has
// side effects: see network_library.hpp.
#pragma once

#include <algorithm>

#include <isomem/plugin/transport/network_library.hpp>

// Use it in place of the function's name, in a call or as a template argument.
#define ISOMEM_UCX(function) ::isomem::ucx::Entry<decltype(function), #function>::call

namespace isomem::ucx {

inline constexpr const char* kLibrary = "libucp.so.0";  // It depends on libuct and libucs.

template <size_t kBytes>
struct Name {
  constexpr Name(const char (&name)[kBytes]) { std::copy_n(name, kBytes, text); }
  char text[kBytes]{};
};

template <class Function, Name kName>
struct Entry;

template <class Result, class... Parameters, Name kName>
struct Entry<Result(Parameters...), kName> {
  static Result call(Parameters... arguments) {
    static auto* const found = plugin::find_function<Result(Parameters...)>(kLibrary, kName.text);
    return found(arguments...);
  }
};

}  // namespace isomem::ucx
