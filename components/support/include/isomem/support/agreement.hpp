// Steps that the PEs of an isomem_group take together, and that succeed on all or fail on all.
#pragma once

#include <fmt/core.h>
#include <isomem/abi/services.h>

#include <algorithm>
#include <array>
#include <cstring>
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

// Whether all members give the same value, such as a hash.
template <class Value>
bool all_equal(const isomem_group& group, const Value& mine) {
  return std::ranges::count(allgather(group, mine), mine) == group.count;
}

// The outcome of a step on all members.
template <class Record>
struct Votes {
  // Collective, and only for a step that has failed. All members get the same error.
  Error error() const {
    isomem_error cause{};
    if (group.rank == failed_rank) own_error.copy(cause.message, sizeof cause.message - 1);
    return {status, fmt::format("on PE {}: {}", group.pes[failed_rank],
                                allgather(group, cause)[failed_rank].message)};
  }

  const isomem_group& group;
  std::vector<Record> records;
  // The lowest rank that failed for a cause of its own, or else the lowest that has seen a peer
  // fail, or else -1.
  int32_t failed_rank = -1;
  isomem_status status = ISOMEM_OK;  // Of that rank.
  std::string own_error;             // Empty unless the step failed on this member.
};

// Runs `step` on every member, and gathers the results in one exchange. A failure costs one byte,
// since its text is gathered only on request. It throws only if the exchange fails.
template <class Step>
auto vote(const isomem_group& group, Step&& step) {
  constexpr bool kHasResult = !std::is_void_v<decltype(step())>;
  struct Nothing {};
  using Record = std::conditional_t<kHasResult, decltype(step()), Nothing>;
  static_assert(std::is_trivially_copyable_v<Record>);
  // The record and then the status. A struct would be padded to the record's alignment.
  using Ballot = std::array<uint8_t, (kHasResult ? sizeof(Record) : 0) + 1>;
  isomem_error error{};
  Ballot mine{};
  const isomem_status status = to_status(&error, [&] {
    if constexpr (kHasResult) {
      const Record record = step();
      std::memcpy(mine.data(), &record, sizeof record);
    } else {
      step();
    }
  });
  mine.back() = status >= 0 && status <= UINT8_MAX ? status : ISOMEM_ERROR_INTERNAL;
  const std::vector<Ballot> ballots = allgather(group, mine);

  Votes<Record> votes{.group = group, .own_error = error.message};
  const auto worst = std::ranges::max_element(ballots, {}, [](const Ballot& ballot) {
    return ballot.back() == ISOMEM_OK ? 0 : ballot.back() == ISOMEM_ERROR_PEER_FAILED ? 1 : 2;
  });
  votes.status = worst->back();
  if (votes.status != ISOMEM_OK) votes.failed_rank = static_cast<int32_t>(worst - ballots.begin());
  if constexpr (kHasResult) {
    votes.records.resize(ballots.size());
    for (size_t rank = 0; rank < ballots.size(); ++rank) {
      std::memcpy(static_cast<void*>(&votes.records[rank]), ballots[rank].data(), sizeof(Record));
    }
  }
  return votes;
}

// Returns all members' results of `step`. If it throws anywhere, all members throw the same error.
template <class Step>
auto gather_or_fail(const isomem_group& group, Step&& step) {
  auto votes = vote(group, step);
  if (votes.status != ISOMEM_OK) throw votes.error();
  return std::move(votes.records);
}

// The same for a step with no result.
template <class Step>
void all_or_none(const isomem_group& group, Step&& step) {
  gather_or_fail(group, [&] { step(); });
}

}  // namespace isomem::support
