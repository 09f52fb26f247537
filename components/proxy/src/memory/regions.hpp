// The memory that requests may name, and what the transport knows of it.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "engine/link.hpp"

namespace isomem::proxy {

// A place names a symmetric byte on any PE: its space in the top byte, then its offset.
inline constexpr unsigned kSpaceShift = 56;

constexpr uint64_t place_of(int32_t space, uint64_t offset) {
  return static_cast<uint64_t>(space) << kSpaceShift | offset;
}

// What lets the transport reach one PE's copy of a region.
struct RemoteRegion {
  uint64_t address;
  uint64_t registered;
  isomem_remote_key key;
};

// A piece of a heap, or a private buffer that the user has registered.
struct Region {
  Location start;
  uint64_t bytes = 0;
  uint64_t place = 0;
  Link::Registration registration;
  std::vector<std::unique_ptr<RemoteRegion>> remotes;  // By PE.
  bool nic_atomics = false;

  uint64_t offset_of(uint64_t address) const { return address - address_of(start.address); }
  bool holds(uint64_t address) const { return offset_of(address) < bytes; }
  // Null if only messages can reach that PE's copy.
  const RemoteRegion* remote(int32_t pe) const {
    return remotes[pe] != nullptr && remotes[pe]->registered != 0 ? remotes[pe].get() : nullptr;
  }
};

class Regions {
 public:
  // Gives the region that is there already, if it is attached again.
  Region& add(int32_t space, const isomem_region& region);
  // Gives it up, or null if it was never added.
  std::unique_ptr<Region> remove(int32_t space, const isomem_region& region);

  Region& add_buffer(Location start, uint64_t bytes);
  std::unique_ptr<Region> remove_buffer(const void* address);

  void unregister_all();

  // The region of a request's remote operand. If there is none, the second throws.
  const Region& symmetric_or_empty(uint64_t address) {
    if (!last_->holds(address)) last_ = &find_symmetric(address);
    return *last_;
  }
  const Region& symmetric(uint64_t address) {
    if (&symmetric_or_empty(address) == &none_) throw_not_symmetric(address);
    return *last_;
  }
  // Throws unless regions cover the whole range.
  void check_symmetric(uint64_t address, uint64_t bytes) {
    const Region& first = symmetric(address);
    if (bytes > first.bytes - first.offset_of(address)) check_span(address, bytes);
  }

  // The region or buffer of a local operand, or null.
  const Region* local(uint64_t address) const;

  // The bytes that a peer names. Throws unless they lie within one region.
  Location resolve(uint64_t place, uint64_t bytes) {
    if (place - last_resolved_->place >= last_resolved_->bytes) last_resolved_ = &find_place(place);
    const uint64_t offset = place - last_resolved_->place;
    if (bytes > last_resolved_->bytes - offset) throw_outside(place, bytes);
    return last_resolved_->start + offset;
  }

 private:
  using Table = std::map<uint64_t, std::unique_ptr<Region>>;

  const Region& find_symmetric(uint64_t address) const;
  const Region& find_place(uint64_t place) const;
  void check_span(uint64_t address, uint64_t bytes);
  [[noreturn]] static void throw_not_symmetric(uint64_t address);
  [[noreturn]] static void throw_outside(uint64_t place, uint64_t bytes);

  Table by_place_;
  std::map<uint64_t, const Region*> by_address_;
  Table buffers_;
  Region none_;
  const Region* last_ = &none_;
  const Region* last_resolved_ = &none_;
};

}  // namespace isomem::proxy
