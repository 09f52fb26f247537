// Decides when the arrays of non-blocking transfers are dropped.
#include "in_flight.hpp"

#include <utility>

namespace isomem::python {

// The array is added after the call, or a quiet that overtakes the call could drop it.
void InFlight::keep_after(const std::function<void()>& call, Array array) {
  // A program that learns of completion through signals may never call quiet.
  constexpr size_t kMaxArrays = 256;
  constexpr size_t kMaxBytes = 256 << 20;
  if (arrays_.size() >= kMaxArrays || bytes_ >= kMaxBytes) quiet();
  try {
    call();
  } catch (...) {  // A part of the transfer may have started.
    keep(std::move(array));
    throw;
  }
  keep(std::move(array));
}

void InFlight::keep(Array array) {
  bytes_ += array.bytes;
  arrays_.push_back(std::move(array));
}

// The arrays are set aside first, since other threads may start transfers during the call. They are
// dropped last, since their destructors may call the package.
void InFlight::drop_after(const std::function<void()>& call, Scope scope) {
  std::list<Array> covered;
  for (auto next = arrays_.begin(); next != arrays_.end();) {
    const auto array = next++;
    if (scope == kSourcesOnly && array->role == kDest) continue;
    bytes_ -= array->bytes;
    covered.splice(covered.end(), arrays_, array);
  }
  try {
    call();
  } catch (...) {
    for (Array& array : covered) keep(std::move(array));
    throw;
  }
}

void InFlight::quiet() {
  drop_after([] { call_library(CallKind::kLocal, [](Guard&) { nvshmem_quiet(); }); });
}

void InFlight::flush() {
  drop_after([] { call_library(CallKind::kLocal, [](Guard&) { nvshmemx_flush(); }); },
             kSourcesOnly);
}

}  // namespace isomem::python
