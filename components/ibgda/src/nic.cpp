#include "nic.hpp"

#include <unistd.h>

#include <algorithm>
#include <isomem/support/descriptor.hpp>
#include <isomem/support/error.hpp>

namespace isomem::ibgda {

Nic::Nic(const isomem_nic_plugin& plugin, isomem_nic_args args, std::unique_ptr<Bridge> bridge)
    : plugin_(plugin), bridge_(std::move(bridge)) {
  args.size = sizeof args;
  args.context = bridge_.get();
  args.allocate = [](void* lender, size_t bytes, size_t alignment) {
    void* block = nullptr;
    isomem_error ignored;  // The plugin names the call that lacked memory.
    support::to_status(&ignored,
                       [&] { block = static_cast<Bridge*>(lender)->allocate(bytes, alignment); });
    if (block == nullptr) errno = ENOMEM;
    return block;
  };
  isomem_nic* opened = nullptr;
  support::check(plugin.open, &args, &opened, &facts_);
  nic_.reset(opened);
}

void Nic::DestroyQueue::operator()(const isomem_nic_queue* queue) const {
  const std::unique_ptr<const isomem_nic_queue> record(queue);
  const isomem_nic_plugin& plugin = nic->plugin_;
  if (!ISOMEM_HAS_FIELD(isomem_nic_plugin, &plugin, destroy_queue) ||
      plugin.destroy_queue == nullptr)
    return;
  const std::lock_guard lock(nic->mutex_);
  plugin.destroy_queue(nic->nic_.get(), queue->number);
}

Nic::Queue Nic::make_queue(uint32_t entries) {
  // The NIC counts in 16 bits, which must tell one lap from the next.
  constexpr uint32_t kMaxEntries = 1 << 15;
  isomem_nic_queue queue{.size = sizeof queue};
  Queue made(nullptr, {this});  // If it is unfit, it goes after the lock has.
  const std::lock_guard lock(mutex_);
  support::check(plugin_.make_queue, nic_.get(), entries, &queue);
  made.reset(new isomem_nic_queue(queue));
  const auto [fewer, more] = std::minmax(queue.request_count, queue.completion_count);
  if (fewer < entries || more > kMaxEntries) {
    throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED,
                         "asked for queues of " + std::to_string(entries) + " entries, " +
                             facts_.device + " made them of " + std::to_string(fewer) + " and " +
                             std::to_string(more));
  }
  if (!bridge_->owns(queue.requests) || !bridge_->owns(queue.completions) ||
      !bridge_->owns(queue.record)) {
    throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED,
                         "the NIC's library put a queue in memory of its own");
  }
  return made;
}

void Nic::connect(const isomem_nic_queue& queue, const isomem_nic_address& peer, uint64_t token) {
  const std::lock_guard lock(mutex_);
  support::check(plugin_.connect, nic_.get(), queue.number, &peer, token);
}

uint64_t* Nic::map_doorbell(uint64_t* doorbell) {
  const uintptr_t offset = reinterpret_cast<uintptr_t>(doorbell) % sysconf(_SC_PAGESIZE);
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = pages_.try_emplace(reinterpret_cast<char*>(doorbell) - offset);
  auto& [page, mapping] = *entry;
  if (is_new) mapping = bridge_->map_page(page);
  return mapping ? reinterpret_cast<uint64_t*>(mapping.get() + offset) : nullptr;
}

isomem_nic_keys Nic::register_memory(const isomem_region& region, bool remote_access) {
  const int exported = bridge_->export_dmabuf(region);
  const support::Descriptor dmabuf(exported);
  const isomem_memory_range range{sizeof range,  region.address, region.bytes,
                                  region.memory, exported,       remote_access ? 1 : 0};
  isomem_nic_keys keys{};
  const std::lock_guard lock(mutex_);
  support::check(plugin_.register_memory, nic_.get(), &range, &keys);
  return keys;
}

void Nic::unregister_memory(uint32_t local_key) {
  const std::lock_guard lock(mutex_);
  plugin_.unregister_memory(nic_.get(), local_key);
}

}  // namespace isomem::ibgda
