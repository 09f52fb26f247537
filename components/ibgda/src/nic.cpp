// Calls the NIC plugin, and checks that its QPs are ones that kernels can use.
#include "nic.hpp"

#include <unistd.h>

#include <algorithm>
#include <isomem/support/descriptor.hpp>
#include <isomem/support/fail.hpp>

namespace isomem::ibgda {

Nic::Nic(const isomem_nic_plugin& plugin, isomem_nic_args args, std::unique_ptr<GpuMapping> mapping)
    : plugin_(plugin), mapping_(std::move(mapping)) {
  args.size = sizeof args;
  args.context = mapping_.get();
  args.allocate = [](void* context, size_t bytes, size_t alignment) {
    void* block = nullptr;
    // The plugin's message names the verbs call that lacked memory.
    support::ignore_errors(
        [&] { block = static_cast<GpuMapping*>(context)->allocate(bytes, alignment); });
    if (block == nullptr) errno = ENOMEM;
    return block;
  };
  isomem_nic* opened = nullptr;
  support::check(plugin.open, &args, &opened, &facts_);
  nic_.reset(opened);
}

void* Nic::allocate(size_t bytes) {
  const std::lock_guard lock(mutex_);
  return mapping_->allocate(bytes);
}

void Nic::DestroyQp::operator()(const isomem_nic_qp* qp) const {
  const std::lock_guard lock(nic->mutex_);
  nic->plugin_.destroy_qp(nic->nic_.get(), qp->qpn);
  delete qp;
}

Nic::Qp Nic::create_qp(uint32_t entries) {
  // The NIC's 16-bit WQE index must be able to tell one pass through the queue from the next.
  constexpr uint32_t kMaxEntries = 1 << 15;
  isomem_nic_qp qp{.size = sizeof qp};
  Qp owner(nullptr, {this});  // Declared before the lock, because destroying it takes the lock.
  const std::lock_guard lock(mutex_);
  support::check(plugin_.create_qp, nic_.get(), entries, &qp);
  owner.reset(new isomem_nic_qp(qp));
  const auto [smaller, larger] = std::minmax(qp.sq_size, qp.cq_size);
  if (smaller < entries || larger > kMaxEntries) {
    support::fail(ISOMEM_ERROR_NOT_SUPPORTED,
                  "asked for queues of {} entries, {} made an SQ of {} and a CQ of {}", entries,
                  facts_.device, qp.sq_size, qp.cq_size);
  }
  if (!mapping_->owns(qp.sq) || !mapping_->owns(qp.cq) || !mapping_->owns(qp.doorbell_record)) {
    support::fail(ISOMEM_ERROR_NOT_SUPPORTED, "the NIC's library put a queue in memory of its own");
  }
  return owner;
}

void Nic::connect_qp(const isomem_nic_qp& qp, const isomem_nic_address& peer, uint64_t token) {
  const std::lock_guard lock(mutex_);
  support::check(plugin_.connect_qp, nic_.get(), qp.qpn, &peer, token);
}

// Several QPs may share a UAR page, which can be mapped only once.
uint64_t* Nic::map_doorbell(uint64_t* doorbell) {
  const uintptr_t offset = reinterpret_cast<uintptr_t>(doorbell) % sysconf(_SC_PAGESIZE);
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = uar_pages_.try_emplace(reinterpret_cast<char*>(doorbell) - offset);
  auto& [page, mapped] = *entry;
  if (is_new) mapped = mapping_->map_uar_page(page);
  return mapped ? reinterpret_cast<uint64_t*>(mapped.get() + offset) : nullptr;
}

isomem_nic_keys Nic::register_memory(const isomem_region& region, Access access) {
  const support::Descriptor dmabuf(mapping_->export_dmabuf(region));
  const isomem_memory_range range{sizeof range,  region.address, region.bytes,
                                  region.memory, dmabuf.get(),   access == Access::kRemote ? 1 : 0};
  isomem_nic_keys keys{};
  const std::lock_guard lock(mutex_);
  support::check(plugin_.register_memory, nic_.get(), &range, &keys);
  return keys;
}

void Nic::unregister_memory(uint32_t lkey) {
  const std::lock_guard lock(mutex_);
  plugin_.unregister_memory(nic_.get(), lkey);
}

}  // namespace isomem::ibgda
