// Steps that the PEs of an isomem_group take together, and that succeed on all or fail on all.
#pragma once

#include <fmt/core.h>
#include <isomem/abi/services.h>

#include <algorithm>
#include <isomem/support/error.hpp>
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

// Runs `step` on every member and returns all their results, in one exchange. If it throws
// anywhere, all members throw the same error: that of the lowest rank that has a cause of its own,
// in preference to one that has only seen a peer fail.
template <class Step>
auto gather_or_fail(const isomem_group& group, Step&& step) {
  using Record = decltype(step());
  struct Vote {
    Record record;
    int64_t status;
  };
  isomem_error error{};
  Vote mine{};
  mine.status = to_status(&error, [&] { mine.record = step(); });
  const std::vector<Vote> votes = allgather(group, mine);

  const auto worst = std::ranges::max_element(votes, {}, [](const Vote& vote) {
    return vote.status == ISOMEM_OK ? 0 : vote.status == ISOMEM_ERROR_PEER_FAILED ? 1 : 2;
  });
  if (worst->status != ISOMEM_OK) {
    const auto rank = worst - votes.begin();
    throw Error(
        static_cast<isomem_status>(worst->status),
        fmt::format("on PE {}: {}", group.pes[rank], allgather(group, error)[rank].message));
  }

  std::vector<Record> records;
  records.reserve(votes.size());
  for (const Vote& vote : votes) records.push_back(vote.record);
  return records;
}

// The same for a step with no result.
template <class Step>
void all_or_none(const isomem_group& group, Step&& step) {
  gather_or_fail(group, [&] {
    step();
    return int64_t{0};
  });
}

}  // namespace isomem::support
