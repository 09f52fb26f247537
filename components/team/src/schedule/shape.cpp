#include "schedule/shape.hpp"

#include <algorithm>
#include <map>

namespace isomem::team {

Shape::Shape(const std::vector<int32_t>& keys, int32_t rank)
    : positions_(keys.size()), rank_(rank), rails_(static_cast<int32_t>(keys.size())) {
  std::map<int32_t, std::vector<int32_t>> by_key;
  for (size_t member = 0; member < keys.size(); ++member) {
    by_key[keys[member]].push_back(static_cast<int32_t>(member));
  }
  for (const auto& [key, members] : by_key) {
    if (key == keys[rank]) domain_ = static_cast<int32_t>(starts_.size());
    starts_.push_back(size());
    for (const int32_t member : members) {
      positions_[member] = size();
      ranks_.push_back(member);
    }
    rails_ = std::min(rails_, static_cast<int32_t>(members.size()));
    largest_domain_ = std::max(largest_domain_, static_cast<int32_t>(members.size()));
  }
  starts_.push_back(size());
}

std::vector<int32_t> Shape::rail_starts(int32_t rail) const {
  std::vector<int32_t> starts(domains() + 1);
  for (int32_t domain = 0; domain < domains(); ++domain) {
    starts[domain + 1] = starts[domain] + rail_share(domain, rail);
  }
  return starts;
}

}  // namespace isomem::team
