// Checks the fields with which every plugin's table begins.
#pragma once

#include <isomem/abi/base.h>

#include "report.hpp"

namespace isomem::check {

// `required_bytes` is where the table's optional entries start.
template <class Table>
void require_valid_header(const Table* table, size_t required_bytes) {
  require(table != nullptr, "the entry function gave null");
  require(table->size >= required_bytes, "its size field ends before the required entries do");
  require(ISOMEM_ABI_COMPATIBLE(table->abi_version, ISOMEM_ABI_VERSION),
          "it was built for ABI {}.{}, and this is ABI {}.{}", table->abi_version >> 16,
          table->abi_version & 0xffff, int{ISOMEM_ABI_MAJOR}, int{ISOMEM_ABI_MINOR});
  require(table->name != nullptr && table->version != nullptr && table->description != nullptr,
          "its name, version or description is null");
}

}  // namespace isomem::check
