// Process-wide set-up for the bootstraps that use MPI, PMI or PMIx.
#pragma once

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>

namespace isomem::bootstrap {

// Calls `finalize` when this process, but not a forked child, exits with status 0. A launcher ends
// the whole job if a process exits without finalizing, which is right for any other status.
template <void (&finalize)()>
void at_clean_exit() {
  static const pid_t owner = ::getpid();
  ::on_exit(
      [](int status, void*) {
        if (status == 0 && ::getpid() == owner) finalize();
      },
      nullptr);
}

// Plugins are loaded with RTLD_LOCAL, but Open MPI and PMIx load components of their own, which
// look for their library's symbols in the global scope.
template <class Function>
void make_library_global(Function* one_of_its_functions) {
  Dl_info library{};
  if (::dladdr(reinterpret_cast<void*>(one_of_its_functions), &library) != 0) {
    ::dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
  }
}

}  // namespace isomem::bootstrap
