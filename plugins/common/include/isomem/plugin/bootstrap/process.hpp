// What the bootstraps that live inside another library's job do to the whole process.
#pragma once

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>

namespace isomem::bootstrap {

// A launcher takes an exit without its farewell for a failure and ends the job, which is right
// for any status but 0. A forked child has no say.
template <void (&farewell)()>
void at_clean_exit() {
  static const pid_t owner = ::getpid();
  ::on_exit(
      [](int status, void*) {
        if (status == 0 && ::getpid() == owner) farewell();
      },
      nullptr);
}

// Plugins are loaded with their symbols private, but the components that Open MPI and PMIx load
// in turn look for their library's symbols in the global scope.
template <class Function>
void make_library_global(Function* one_of_its_functions) {
  Dl_info library{};
  if (::dladdr(reinterpret_cast<void*>(one_of_its_functions), &library) != 0) {
    ::dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
  }
}

}  // namespace isomem::bootstrap
