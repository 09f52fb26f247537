// How a team's members fall into domains, seen from one of them.
#pragma once

#include <cstdint>
#include <vector>

namespace isomem::team {

// The members of a domain map each other's memory. The first `lanes()` of each domain own a lane,
// and talk over the network only to the owners of that lane, so that each uses its own NIC. Member
// i of a domain belongs to lane i % lanes(). The owner of lane 0 is the domain's leader.
// Domain numbers are cyclic: any integer names one.
class Shape {
 public:
  // `keys` is by rank, and equal within a domain.
  Shape(const std::vector<int32_t>& keys, int32_t rank);

  // The same team with every member in a domain of its own.
  Shape flattened() const;

  int32_t size() const { return static_cast<int32_t>(ranks_.size()); }
  int32_t domains() const { return static_cast<int32_t>(starts_.size()) - 1; }
  int32_t lanes() const { return lanes_; }
  int32_t largest_domain() const { return largest_domain_; }

  int32_t rank() const { return rank_; }
  int32_t domain() const { return domain_; }
  int32_t local_rank() const { return positions_[rank_] - starts_[domain_]; }
  int32_t local_size() const { return size_of(domain_); }
  int32_t lane() const { return local_rank() % lanes_; }
  bool owns_lane() const { return local_rank() < lanes_; }

  int32_t wrap(int32_t domain) const { return (domain % domains() + domains()) % domains(); }
  int32_t size_of(int32_t domain) const { return starts_[wrap(domain) + 1] - start_of(domain); }
  int32_t member(int32_t domain, int32_t index) const { return ranks_[start_of(domain) + index]; }
  int32_t neighbour(int32_t index) const { return member(domain_, index); }
  // The owner of this member's lane, so many domains further on.
  int32_t lane_peer(int32_t distance) const { return member(domain_ + distance, lane()); }

  // A position is a place in the list of members, domain by domain.
  int32_t start_of(int32_t domain) const { return starts_[wrap(domain)]; }
  const std::vector<int32_t>& positions() const { return positions_; }

  // How many of a domain's members belong to a lane.
  int32_t lane_share(int32_t domain, int32_t lane) const {
    return (size_of(domain) - lane + lanes_ - 1) / lanes_;
  }
  // Running sums of those shares: one for each domain, and the total last.
  std::vector<int32_t> lane_starts(int32_t lane) const;

 private:
  std::vector<int32_t> ranks_;      // By position.
  std::vector<int32_t> positions_;  // By rank.
  std::vector<int32_t> starts_;     // By domain, then the size.
  int32_t rank_;
  int32_t domain_ = 0;
  int32_t lanes_;
  int32_t largest_domain_ = 0;
};

}  // namespace isomem::team
