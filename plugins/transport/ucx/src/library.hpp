// UCX's functions, found on first use: merely loading UCX hooks mmap and its kin for good.
#pragma once

#include <algorithm>

#include <isomem/plugin/transport/network_library.hpp>

// Stands for the function, in a call or as a template argument. Throws if UCX cannot be loaded.
#define ISOMEM_UCX(function) ::isomem::ucx::Entry<decltype(function), #function>::call

namespace isomem::ucx {

// It brings libuct and libucs with it.
inline void* library() {
  static void* const handle = plugin::open_keeping_signals("libucp.so.0");
  return handle;
}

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
    static auto* const found = plugin::find_function<Result(Parameters...)>(library(), kName.text);
    return found(arguments...);
  }
};

}  // namespace isomem::ucx
