// The place of a host call, as a number that any PE which has loaded the same module can name.
#pragma once

#include <cstdint>
#include <string>

namespace isomem::runtime {

// See isomem_runtime_set_call_site_finder.
void set_call_site_finder(const char* (*find)());
// The place that a language binding has named, or else the innermost caller outside Isomem. It is
// zero if neither is known.
uint64_t find_portable_site();
// As CallSite::describe.
std::string describe_portable_site(uint64_t site);

}  // namespace isomem::runtime
