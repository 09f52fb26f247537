#include "mapping/step.hpp"

#include <algorithm>
#include <isomem/support/agreement.hpp>
#include <isomem/support/fail.hpp>
#include <optional>

#include "units.hpp"

namespace isomem::heap {
namespace {

// A PE that checks for free memory while its neighbours commit counts their memory twice. For a
// step above this size the error matters, so all PEs check in an extra round before any commits.
constexpr uint64_t kLargeStepBytes = 8 * kMiB;

}  // namespace

Step::~Step() {
  if (!shared_with_.empty() && heap_.config.detach != nullptr) {
    const isomem_region mine = region();
    heap_.config.detach(heap_.config.observer, &mine);
  }
}

template <class MakeRecord>
std::vector<Step::Record> Step::exchange_records(const isomem_group& group,
                                                 MakeRecord&& make_record) const {
  std::vector<Record> records = support::gather_or_fail(group, make_record);
  for (int32_t rank = 1; rank < group.count; ++rank) {
    if (records[rank].offset == records[0].offset && records[rank].bytes == records[0].bytes)
      continue;
    support::fail(ISOMEM_ERROR_SYMMETRY,
                  "PEs grow the heap differently: PE {} wants {} bytes at offset {}, and PE {} "
                  "wants {} bytes at offset {}",
                  group.pes[0], records[0].bytes, records[0].offset, group.pes[rank],
                  records[rank].bytes, records[rank].offset);
  }
  return records;
}

std::vector<uint64_t> Step::share(const isomem_group& group) {
  const std::vector<int32_t> ranks = mapped_ranks(group);
  const auto require_resources = [&] {
    if (heap_.failure) throw support::Error(*heap_.failure);
    require_free_memory();
  };
  const bool large = bytes_ > kLargeStepBytes && heap_.config.memory == ISOMEM_MEMORY_HOST;
  if (large && heap_.config.pool != 0) {
    support::all_or_none(group, require_resources);  // A pool's steps cannot differ in size.
  } else if (large) {
    exchange_records(group, [&] {
      require_resources();
      return Record{.bytes = bytes_, .offset = offset_};
    });
  }

  std::optional<DescriptorExchange> exchange;
  const std::vector<Record> records = exchange_records(group, [&] {
    if (!large) require_resources();
    const bool by_descriptor = !ranks.empty() && heap_.backing->shares_by_descriptor();
    commit();
    Record record{.bytes = bytes_,
                  .shared_already = is_shared_with(group),
                  .maps_peers = !ranks.empty(),
                  .offset = offset_,
                  .address = heap_.config.pool != 0 ? 0 : address_bits(own_->address())};
    if (by_descriptor) record.socket_name = exchange.emplace(*heap_.config.job).name();
    if (!ranks.empty()) record.shareable = own_->export_handle();
    return record;
  });
  std::vector<uint64_t> addresses(records.size());
  std::ranges::transform(records, addresses.begin(), &Record::address);
  if (std::ranges::all_of(records, &Record::shared_already)) return addresses;

  if (exchange) {
    for (const int32_t rank : ranks) exchange->add_peer(group.pes[rank], records[rank].socket_name);
  }
  const auto receive = [&](int32_t pe, const Descriptor& theirs) { map_peer(pe, theirs, {}); };
  const auto map_peers = [&] {
    if (exchange) return exchange->run_round(own_->export_descriptor(), receive);
    for (const int32_t rank : ranks) map_peer(group.pes[rank], {}, records[rank].shareable);
    return true;
  };
  if (std::ranges::any_of(records, &Record::maps_peers)) repeat_until_all_done(group, map_peers);
  attach(group);
  return addresses;
}

// The list starts after this PE, so that the PEs do not all ask the same peer first.
std::vector<int32_t> Step::mapped_ranks(const isomem_group& group) const {
  std::vector<int32_t> ranks;
  for (int32_t distance = 1; distance < group.count; ++distance) {
    const int32_t rank = (group.rank + distance) % group.count;
    if (heap_.domain->has(group.pes[rank])) ranks.push_back(rank);
  }
  return ranks;
}

void Step::require_free_memory() {
  const std::lock_guard lock(mutex_);
  if (own_ == nullptr) heap_.backing->require_free_memory(bytes_);
}

void Step::commit() {
  const std::lock_guard lock(mutex_);
  if (own_ != nullptr) return;
  const int32_t me = heap_.domain->me();
  const Placement place{heap_.space->place(me, offset_), offset_, bytes_};
  own_ = buffer_ != nullptr ? heap_.backing->map_user_allocation(place, buffer_)
                            : heap_.backing->commit(place);
  heap_.space->note_mapping(me, offset_, own_->address());
}

bool Step::is_shared_with(const isomem_group& group) {
  const std::lock_guard lock(mutex_);
  return std::all_of(group.pes, group.pes + group.count,
                     [&](int32_t pe) { return shared_with_.contains(pe); });
}

void Step::map_peer(int32_t pe, const Descriptor& descriptor, const ShareableHandle& shareable) {
  const std::lock_guard lock(mutex_);
  std::unique_ptr<Mapping>& mapping = peers_[pe];
  if (mapping != nullptr) return;
  try {
    mapping = heap_.backing->map_peer({heap_.space->place(pe, offset_), offset_, bytes_},
                                      descriptor, shareable);
  } catch (const support::Error& failure) {
    const bool is_trial = heap_.config.refused != nullptr && offset_ == 0;
    if (!is_trial || failure.status() == ISOMEM_ERROR_OUT_OF_MEMORY) throw;
    return heap_.config.refused(heap_.config.observer, pe, failure.what());
  }
  heap_.space->note_mapping(pe, offset_, mapping->address());
}

void Step::attach(const isomem_group& group) {
  if (heap_.config.attach != nullptr) {
    const isomem_region mine = region();
    support::check(heap_.config.attach, heap_.config.observer, &group, &mine);
  }
  const std::lock_guard lock(mutex_);
  own_->keep_for_peers();
  shared_with_.insert(group.pes, group.pes + group.count);
}

isomem_region Step::region() const {
  return {offset_, bytes_, own_->address(), heap_.config.memory};
}

}  // namespace isomem::heap
