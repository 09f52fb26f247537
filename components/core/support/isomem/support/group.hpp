// Collective steps over an isomem_group.
#pragma once

#include <isomem/abi/services.h>

#include <isomem/support/error.hpp>
#include <string>
#include <type_traits>
#include <vector>

namespace isomem::support {

template <class Record>
std::vector<Record> allgather(const isomem_group& group, const Record& mine) {
  static_assert(std::is_trivially_copyable_v<Record>);
  std::vector<Record> all(static_cast<size_t>(group.count));
  check(group.allgather, group.context, &mine, all.data(), sizeof mine);
  return all;
}

// Runs a local step on every member. If it fails anywhere, all throw the lowest rank's error.
template <class Step>
void all_or_none(const isomem_group& group, Step&& step) {
  isomem_error error{};
  const std::vector<isomem_status> statuses = allgather(group, to_status(&error, step));
  for (size_t rank = 0; rank < statuses.size(); ++rank) {
    if (statuses[rank] == ISOMEM_OK) continue;
    const std::string cause = allgather(group, error)[rank].message;
    throw Error(statuses[rank], "on PE " + std::to_string(group.pes[rank]) + ": " + cause);
  }
}

}  // namespace isomem::support
