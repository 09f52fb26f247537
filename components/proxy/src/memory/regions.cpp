#include "memory/regions.hpp"

#include <iterator>

namespace isomem::proxy {
namespace {

// The entry whose range, which begins at its key, holds `point`; or null.
template <class Map>
const Region* covering(const Map& regions, uint64_t point) {
  const auto after = regions.upper_bound(point);
  if (after == regions.begin()) return nullptr;
  const auto& [start, region] = *std::prev(after);
  return point - start < region->bytes ? &*region : nullptr;
}

}  // namespace

Region& Regions::add(int32_t space, const isomem_region& region) {
  const bool whole_words = (region.offset | region.bytes | address_of(region.address)) % 8 == 0;
  if (space < 0 || space > ISOMEM_SPACE_DEVICE_SCRATCH || !whole_words ||
      (region.offset | region.bytes) >> (kSpaceShift - 1) != 0) {
    throw Error(ISOMEM_ERROR_INVALID_VALUE, "cannot attach " + std::to_string(region.bytes) +
                                                " bytes at offset " + hexadecimal(region.offset) +
                                                " of space " + std::to_string(space));
  }
  const uint64_t place = place_of(space, region.offset);
  std::unique_ptr<Region>& entry = by_place_[place];
  if (entry == nullptr) {
    const Location start{static_cast<char*>(region.address), region.memory};
    entry = std::make_unique<Region>(Region{start, region.bytes, place});
    by_address_[address_of(region.address)] = entry.get();
  }
  return *entry;
}

std::unique_ptr<Region> Regions::remove(int32_t space, const isomem_region& region) {
  auto entry = by_place_.extract(place_of(space, region.offset));
  if (entry.empty()) return nullptr;
  by_address_.erase(address_of(entry.mapped()->start.address));
  last_ = last_resolved_ = &none_;
  return std::move(entry.mapped());
}

Region& Regions::add_buffer(Location start, uint64_t bytes) {
  const uint64_t address = address_of(start.address);
  const auto next = buffers_.lower_bound(address);
  if (bytes == 0 || covering(buffers_, address) != nullptr ||
      (next != buffers_.end() && next->first - address < bytes)) {
    throw Error(ISOMEM_ERROR_INVALID_VALUE, "the buffer of " + std::to_string(bytes) +
                                                " bytes at " + hexadecimal(address) +
                                                " is empty or overlaps a registered one");
  }
  return *(buffers_[address] = std::make_unique<Region>(Region{start, bytes}));
}

std::unique_ptr<Region> Regions::remove_buffer(const void* address) {
  auto entry = buffers_.extract(address_of(address));
  return entry.empty() ? nullptr : std::move(entry.mapped());
}

void Regions::unregister_all() {
  for (Table* table : {&by_place_, &buffers_}) {
    for (auto& [key, region] : *table) region->registration = {};
  }
}

const Region* Regions::local(uint64_t address) const {
  if (last_->holds(address)) return last_;
  const Region* region = covering(by_address_, address);
  return region != nullptr ? region : covering(buffers_, address);
}

const Region& Regions::find_symmetric(uint64_t address) const {
  const Region* region = covering(by_address_, address);
  return region != nullptr ? *region : none_;
}

void Regions::throw_not_symmetric(uint64_t address) {
  throw Error(ISOMEM_ERROR_INVALID_VALUE, hexadecimal(address) + " is not in symmetric memory");
}

const Region& Regions::find_place(uint64_t place) const {
  const Region* region = covering(by_place_, place);
  if (region == nullptr) throw_outside(place, 1);
  return *region;
}

void Regions::check_span(uint64_t address, uint64_t bytes) {
  for (uint64_t done = 0; done < bytes;) {
    const Region* region = covering(by_address_, address + done);
    if (region == nullptr) {
      throw Error(ISOMEM_ERROR_INVALID_VALUE, std::to_string(bytes) + " bytes at " +
                                                  hexadecimal(address) +
                                                  " run past the end of symmetric memory");
    }
    done += region->bytes - region->offset_of(address + done);
  }
}

void Regions::throw_outside(uint64_t place, uint64_t bytes) {
  const uint64_t space = place >> kSpaceShift;
  throw Error(ISOMEM_ERROR_NETWORK, std::to_string(bytes) + " bytes at offset " +
                                        hexadecimal(place - (space << kSpaceShift)) + " of space " +
                                        std::to_string(space) + " are outside attached memory");
}

}  // namespace isomem::proxy
