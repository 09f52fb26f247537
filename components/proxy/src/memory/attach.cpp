// How memory becomes known to a proxy and to its peers.
#include <algorithm>
#include <isomem/support/agreement.hpp>
#include <isomem/support/services.hpp>

#include "proxy.hpp"

namespace isomem::proxy {
namespace {

struct Attachment {
  RemoteRegion remote;
  uint64_t refused;
};

}  // namespace

// The region is served before the gather, so no member can name it too early. The lock is not held
// across the gather, which may itself need the proxy.
void Proxy::attach(int32_t space, const isomem_group& group, const isomem_region& region) {
  if (!engine_) return;
  Link& link = engine_->link();
  Attachment mine{};
  isomem_error error{};
  const isomem_status status = support::to_status(&error, [&] {
    const Lock held = lock();
    Region& own = engine_->regions().add(space, region);
    if (own.remotes.empty()) {
      own.remotes.resize(config_.job->world->count);
      own.registration = link.register_memory(own.start, own.bytes, true, device_.get());
    }
    mine.remote = {address_of(own.start.address), own.registration.valid, own.registration.key};
    thread_->wake();
  });
  mine.refused = status != ISOMEM_OK;

  const std::vector<Attachment> all = support::allgather(group, mine);
  if (std::any_of(all.begin(), all.end(), [](const Attachment& one) { return one.refused; })) {
    support::all_or_none(group, [&] {
      if (status != ISOMEM_OK) throw Error(status, error.message);
    });
  }

  const Lock held = lock();
  Region& own = engine_->regions().add(space, region);
  int32_t registered = 0;
  for (int32_t rank = 0; rank < group.count; ++rank) {
    const RemoteRegion& theirs = all[rank].remote;
    std::unique_ptr<RemoteRegion>& known = own.remotes[group.pes[rank]];
    if (known == nullptr) known = std::make_unique<RemoteRegion>();
    if (std::memcmp(known.get(), &theirs, sizeof theirs) != 0) *known = theirs;
    registered += theirs.registered != 0 ? 1 : 0;
  }
  if (space != ISOMEM_SPACE_HEAP) return;
  own.nic_atomics = link.has(ISOMEM_TRANSPORT_ATOMICS) && registered == config_.job->world->count;
  support::log(*config_.job->services, ISOMEM_LOG_INFO, kLogSubsystem,
               std::to_string(region.bytes) + " bytes of the heap at offset " +
                   hexadecimal(region.offset) + " are registered on " + std::to_string(registered) +
                   " of " + std::to_string(group.count) + " PEs; their atomics go to " +
                   (own.nic_atomics ? "the NIC" : "the owner's proxy"));
}

void Proxy::detach(int32_t space, const isomem_region& region) {
  if (!engine_) return;
  const Lock held = lock();
  engine_->retire(engine_->regions().remove(space, region));
  thread_->wake();
}

void Proxy::register_buffer(void* address, uint64_t bytes) {
  if (!engine_) return;
  const Location start =
      device_ != nullptr ? device_->locate(address, false) : Location{static_cast<char*>(address)};
  const Lock held = lock();
  engine_->regions().add_buffer(start, bytes).registration =
      engine_->link().register_memory(start, bytes, false, device_.get());
  thread_->wake();
}

void Proxy::unregister_buffer(void* address) {
  if (!engine_) return;
  const Lock held = lock();
  engine_->retire(engine_->regions().remove_buffer(address));
  thread_->wake();
}

}  // namespace isomem::proxy
