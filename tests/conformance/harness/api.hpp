// Finds functions in this program's tables.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "harness/function.hpp"

namespace conformance {

const std::vector<const Function*>& all_functions();

// The forms that this program can call: host and stream, and on a GPU thread, warp and block.
std::vector<Form> forms();

// Host, and on a GPU thread. Atomics, tests and queries have only these forms.
std::vector<Form> single_thread_forms();

// The function with that stem, such as "putmem_nbi". If it has no warp or block form, this gives
// the thread form. Throws if there is no such function.
const Function& api(Form form, const std::string& stem);

std::string describe(const Function& function);

inline bool takes_qp(const Function& function) {
  return std::string_view(function.stem).starts_with("qp_");
}

inline bool on_device(Form form) { return form >= Form::kThread; }

}  // namespace conformance
