// Each member of a new team proposes its lowest free slot and holds it. If the proposals differ,
// all try again from the highest, so they end on the lowest slot that is free on every one.
#include <isomem/support/agreement.hpp>
#include <random>
#include <string>

#include "teams.hpp"

namespace isomem::team {
namespace {

struct Proposal {
  int32_t slot = Slots::kNone;
  bool is_member = false;
  bool over_quota = false;
  bool contended = false;
  uint8_t unshared_sides = 0;  // A bit for each side on which the slot still has to be committed.
};

// What a round's proposals add up to.
struct Tally {
  int32_t lowest = INT32_MAX;
  int32_t highest = Slots::kNone;
  bool contended = false;
  unsigned unshared_sides = 0;
};

Tally tally(const isomem_group& makers, const std::vector<Proposal>& proposals, uint32_t quota) {
  Tally sum;
  for (int32_t rank = 0; rank < makers.count; ++rank) {
    const Proposal& proposal = proposals[rank];
    if (!proposal.is_member) continue;
    if (proposal.over_quota) {
      throw support::Error(ISOMEM_ERROR_OUT_OF_MEMORY,
                           "PE " + std::to_string(makers.pes[rank]) + " would be in more than " +
                               std::to_string(quota) +
                               " teams; destroy one, or raise NVSHMEM_MAX_TEAMS");
    }
    sum.lowest = std::min(sum.lowest, proposal.slot);
    sum.highest = std::max(sum.highest, proposal.slot);
    sum.contended = sum.contended || proposal.contended;
    sum.unshared_sides |= proposal.unshared_sides;
  }
  if (sum.lowest != Slots::kNone) return sum;
  throw support::Error(ISOMEM_ERROR_OUT_OF_MEMORY,
                       "no handle is free on all members of the new team; destroy a team, or "
                       "raise NVSHMEM_MAX_TEAMS");
}

}  // namespace

int32_t Teams::agree_on_slot(const isomem_group& makers, uint64_t salt, Slots::Claim* claim) {
  // Two threads could each hold, on one PE, what the other wants, round after round. So each skips
  // ahead by an amount of its own, the same on all its PEs.
  constexpr uint32_t kLongestSkip = 7;
  std::minstd_rand skips(salt % std::minstd_rand::modulus + 1);
  for (int32_t lowest = ISOMEM_FIRST_USER_TEAM;;) {
    Proposal mine;
    if (claim != nullptr) {
      const bool contended = claim->propose(lowest);
      mine = {claim->slot(), true, !claim->within_quota(), contended};
    }
    for (size_t side = 0; mine.slot != Slots::kNone && side < sides_.size(); ++side) {
      if (!sides_[side]->is_shared(mine.slot, makers)) mine.unshared_sides |= 1U << side;
    }
    const Tally sum = tally(makers, support::allgather(makers, mine), slots_->quota());
    if (sum.lowest == sum.highest) {
      for (size_t side = 0; side < sides_.size(); ++side) {
        if ((sum.unshared_sides >> side & 1) != 0) sides_[side]->share(sum.highest, makers);
      }
      return sum.highest;
    }
    lowest = sum.highest + (sum.contended ? static_cast<int32_t>(skips() % kLongestSkip) : 0);
  }
}

}  // namespace isomem::team
