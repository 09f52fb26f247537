// Registers heap regions and private buffers with the transport, and exchanges the remote keys.
#include <algorithm>
#include <isomem/support/agreement.hpp>
#include <isomem/support/services.hpp>

#include "engine/slow_routes.hpp"
#include "proxy.hpp"

namespace isomem::proxy {
namespace {

// A RemoteRegion with the start of its key, which is all of ibrc's for one port.
struct [[gnu::packed]] RegionStart {
  static constexpr uint8_t kUnregistered = UINT8_MAX;

  uint64_t address;
  uint8_t bytes_used;  // The plugin's own count, or kUnregistered.
  uint8_t length;      // Of the key without its trailing zeros.
  uint8_t key[6];
};
static_assert(ISOMEM_TRANSPORT_KEY_BYTES < int{RegionStart::kUnregistered});

RegionStart start_of(const RemoteRegion& region) {
  if (region.registered == 0) return {region.address, RegionStart::kUnregistered};
  const isomem_remote_key& key = region.key;
  RegionStart start{region.address,
                    static_cast<uint8_t>(std::min<uint64_t>(key.bytes_used, sizeof key.bytes)),
                    sizeof key.bytes};
  while (start.length != 0 && key.bytes[start.length - 1] == 0) --start.length;
  std::copy_n(key.bytes, sizeof start.key, start.key);
  return start;
}

// Collective, like gather_or_fail. It takes a second round only if some member's key is long.
template <class Register>
std::vector<RemoteRegion> gather_regions(const isomem_group& group, Register&& register_own) {
  constexpr size_t kStartBytes = sizeof(RegionStart::key);
  RemoteRegion mine{};
  const std::vector<RegionStart> starts = support::gather_or_fail(group, [&] {
    mine = register_own();
    return start_of(mine);
  });
  size_t longest = kStartBytes;
  for (const RegionStart& start : starts) longest = std::max<size_t>(longest, start.length);
  const size_t rest_bytes = longest - kStartBytes;
  std::vector<uint8_t> rests(rest_bytes * starts.size());
  if (rest_bytes != 0) {
    support::check(group.allgather, group.context, mine.key.bytes + kStartBytes, rests.data(),
                   rest_bytes);
  }

  std::vector<RemoteRegion> all(starts.size());
  for (size_t rank = 0; rank < all.size(); ++rank) {
    const RegionStart& start = starts[rank];
    all[rank].address = start.address;
    if (start.bytes_used == RegionStart::kUnregistered) continue;
    all[rank].registered = 1;
    all[rank].key.bytes_used = start.bytes_used;
    uint8_t* const rest = std::copy_n(start.key, kStartBytes, all[rank].key.bytes);
    std::copy_n(rests.data() + rank * rest_bytes, rest_bytes, rest);
  }
  return all;
}

}  // namespace

// The region is added before the allgather, so it is ready when the first peer learns its key. The
// lock is not held during the allgather, which may itself need the proxy.
std::vector<uint64_t> Proxy::attach(int32_t space, const isomem_group& group,
                                    const isomem_region& region) {
  if (!engine_) return {};
  Transport& transport = engine_->transport();
  const std::vector<RemoteRegion> all = gather_regions(group, [&] {
    const Lock held = lock();
    Region& own = engine_->regions().add(space, region);
    if (own.remotes.size() == 0) {
      own.remotes = PeerRecords<RemoteRegion>(config_.job->world->count);
      own.registration =
          transport.register_memory(own.start, own.bytes, Access::kRemote, device_.get());
      if (own.start.on_device() && !own.registration.valid) engine_->prepare_staging();
    }
    thread_->wake();
    return RemoteRegion{address_of(own.start.address), own.registration.valid,
                        own.registration.key};
  });

  const Lock held = lock();
  Region& own = engine_->regions().add(space, region);
  int32_t registered = 0;
  std::vector<uint64_t> addresses(all.size());
  for (int32_t rank = 0; rank < group.count; ++rank) {
    const RemoteRegion& theirs = all[rank];
    own.remotes.set(group.pes[rank], theirs);
    addresses[rank] = theirs.address;
    registered += theirs.registered != 0 ? 1 : 0;
  }
  if (space != ISOMEM_SPACE_HEAP) return addresses;
  if (registered != group.count && !std::exchange(has_staged_heap_, true)) {
    const auto staged = std::ranges::find(all, 0U, &RemoteRegion::registered) - all.begin();
    warn_of_staging(*config_.job, transport, group.pes[staged], own.registration.cause);
  }
  own.nic_atomics =
      transport.has(ISOMEM_TRANSPORT_ATOMICS) && registered == config_.job->world->count;
  support::log(*config_.job->services, ISOMEM_LOG_INFO, kLogSubsystem,
               fmt::format("{} bytes of the heap at offset {:#x} are registered on {} of {} PEs; "
                           "their 64-bit atomics go to {}",
                           region.bytes, region.offset, registered, group.count,
                           own.nic_atomics ? "the NIC" : "the owner's proxy"));
  return addresses;
}

void Proxy::detach(int32_t space, const isomem_region& region) {
  if (!engine_) return;
  const Lock held = lock();
  engine_->retire(engine_->regions().remove(space, region));
  thread_->wake();
}

void Proxy::register_buffer(void* address, uint64_t bytes) {
  if (!engine_) return;
  const Location start = device_ != nullptr ? device_->locate(address, Origin::kHost)
                                            : Location{static_cast<char*>(address)};
  const Lock held = lock();
  engine_->regions().add_buffer(start, bytes).registration =
      engine_->transport().register_memory(start, bytes, Access::kLocal, device_.get());
  thread_->wake();
}

void Proxy::unregister_buffer(void* address) {
  if (!engine_) return;
  const Lock held = lock();
  engine_->retire(engine_->regions().remove_buffer(address));
  thread_->wake();
}

}  // namespace isomem::proxy
