// One round that both swaps records and settles whether a step worked everywhere.
#pragma once

#include <algorithm>
#include <isomem/support/group.hpp>
#include <string>
#include <vector>

namespace isomem::heap {

// Runs `step` on every member and gives all their results. If it throws anywhere, all members
// throw one error: the first that is a cause, and not just the news that a peer has given up.
template <class Step>
auto agree(const isomem_group& group, Step&& step) {
  using Record = decltype(step());
  struct Vote {
    Record record;
    int64_t status;
  };
  isomem_error error{};
  Vote mine{};
  mine.status = support::to_status(&error, [&] { mine.record = step(); });
  const std::vector<Vote> votes = support::allgather(group, mine);

  const auto worst = std::max_element(votes.begin(), votes.end(), [](auto& left, auto& right) {
    const auto weight = [](int64_t status) {
      return status == ISOMEM_OK ? 0 : status == ISOMEM_ERROR_PEER_FAILED ? 1 : 2;
    };
    return weight(left.status) < weight(right.status);
  });
  if (worst->status != ISOMEM_OK) {
    const auto rank = worst - votes.begin();
    const std::string cause = support::allgather(group, error)[rank].message;
    throw support::Error(static_cast<isomem_status>(worst->status),
                         "on PE " + std::to_string(group.pes[rank]) + ": " + cause);
  }

  std::vector<Record> records;
  records.reserve(votes.size());
  for (const Vote& vote : votes) records.push_back(vote.record);
  return records;
}

}  // namespace isomem::heap
