// How a team's members are grouped into domains and rails, as seen by one member.
#pragma once

#include <cstdint>
#include <vector>

namespace isomem::team {

// A domain is a set of members that map each other's memory: a node, or an NVLink clique. A rail
// links the members that have the same index in their domains. Member i < rails() owns rail i and
// does its network transfers, so that a domain uses several NICs at once. Any other member is
// served by rail i % rails(). The owner of rail 0 is the leader. Domain numbers wrap around.
class Shape {
 public:
  // `keys` is indexed by rank. Members with equal keys are in one domain.
  Shape(const std::vector<int32_t>& keys, int32_t rank);

  // The same team with every member in a domain of its own.
  Shape flattened() const { return {positions_, rank_}; }

  int32_t size() const { return static_cast<int32_t>(ranks_.size()); }
  int32_t domains() const { return static_cast<int32_t>(starts_.size()) - 1; }
  int32_t rails() const { return rails_; }
  int32_t largest_domain() const { return largest_domain_; }

  int32_t rank() const { return rank_; }
  int32_t domain() const { return domain_; }
  int32_t local_rank() const { return position() - starts_[domain_]; }
  int32_t local_size() const { return size_of(domain_); }
  int32_t rail() const { return local_rank() % rails_; }
  bool owns_rail() const { return local_rank() < rails_; }

  int32_t wrap(int32_t domain) const { return (domain % domains() + domains()) % domains(); }
  int32_t size_of(int32_t domain) const { return starts_[wrap(domain) + 1] - start_of(domain); }
  int32_t member(int32_t domain, int32_t index) const { return ranks_[start_of(domain) + index]; }
  int32_t neighbour(int32_t index) const { return member(domain_, index); }
  // The owner of this member's rail in the domain that is `distance` domains further on.
  int32_t rail_peer(int32_t distance) const { return member(domain_ + distance, rail()); }

  // A member's position is its index when the members are sorted by domain.
  int32_t position() const { return positions_[rank_]; }
  int32_t start_of(int32_t domain) const { return starts_[wrap(domain)]; }
  const std::vector<int32_t>& positions() const { return positions_; }

  // The number of a domain's members that a rail serves.
  int32_t rail_share(int32_t domain, int32_t rail) const {
    return (size_of(domain) - rail + rails_ - 1) / rails_;
  }
  // The prefix sums of rail_share over the domains, followed by the total.
  std::vector<int32_t> rail_starts(int32_t rail) const;

 private:
  std::vector<int32_t> ranks_;      // By position.
  std::vector<int32_t> positions_;  // By rank.
  std::vector<int32_t> starts_;     // Each domain's first position, then the team's size.
  int32_t rank_;
  int32_t domain_ = 0;
  int32_t rails_;
  int32_t largest_domain_ = 0;
};

}  // namespace isomem::team
