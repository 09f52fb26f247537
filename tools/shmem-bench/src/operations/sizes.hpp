// Which sizes a sweep visits.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "operations/operations.hpp"

namespace isomem::bench {

using Sizes = std::vector<size_t>;

// Parses one size, such as "4K", or a range, such as "8:1M". Throws std::invalid_argument.
Sizes parse_sizes(std::string_view text);

// Rounds the `chosen` sizes to whole elements, sorts them and removes duplicates. If none are
// chosen, it returns the default sizes of the form.
Sizes sizes_for(const Operation& operation, Form form, const Sizes& chosen, unsigned blocks,
                int pes);

// For example "64K". A size that is no multiple of 1024 is shown in bytes.
std::string size_text(size_t bytes);

}  // namespace isomem::bench
