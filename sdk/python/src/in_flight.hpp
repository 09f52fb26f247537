// Keeps the local arrays of the host's non-blocking transfers alive until those are complete.
#pragma once

#include <functional>
#include <list>

#include "guard.hpp"

namespace isomem::python {

// The GIL protects it.
class InFlight {
 public:
  enum Role : bool { kSource, kDest };
  struct Array {
    nb::object object;
    nb::object capsule;  // If there is one, it may be what owns the memory.
    size_t bytes;
    Role role;
  };

  // Runs a call that starts a transfer, and keeps its array. If too much is kept, it quiets first.
  void keep_after(const std::function<void()>& call, Array array);

  // Runs a call that completes the earlier transfers, and then drops their arrays.
  enum Scope : bool { kSourcesOnly, kAll };
  void drop_after(const std::function<void()>& call, Scope scope = kAll);
  void quiet();
  void flush();

 private:
  void keep(Array array);

  std::list<Array> arrays_;
  size_t bytes_ = 0;
};

}  // namespace isomem::python
