#include "engine/link.hpp"

#include <unistd.h>

#include <algorithm>
#include <isomem/support/agreement.hpp>
#include <isomem/support/services.hpp>
#include <sstream>

namespace isomem::proxy {
namespace {

constexpr uint64_t kMinMessageBytes = 8192;

using Names = std::vector<std::string>;

// Each PE's candidates, which differ where the installations do.
std::vector<Names> gather_names(const isomem_proxy_config& config) {
  std::string text;
  std::array<char, 1024> mine{};
  for (size_t at = 0; at < config.transport_count; ++at) {
    text += std::string(config.transports[at]->name) + '\n';
  }
  text.copy(mine.data(), mine.size() - 1);
  std::vector<Names> all;
  for (const auto& theirs : support::allgather(*config.job->world, mine)) {
    Names& names = all.emplace_back();
    std::istringstream lines(theirs.data());
    for (std::string name; std::getline(lines, name) && !lines.eof();) names.push_back(name);
  }
  return all;
}

// The candidates that all PEs have, in PE 0's order. The others go into `rejections`.
Names common_names(const isomem_proxy_config& config, std::string& rejections) {
  const std::vector<Names> all = gather_names(config);
  Names known;
  for (const Names& names : all) {
    for (const std::string& name : names) {
      if (std::ranges::count(known, name) == 0) known.push_back(name);
    }
  }
  Names common;
  for (const std::string& name : known) {
    std::vector<int32_t> lacking;
    for (int32_t pe = 0; pe < config.job->world->count; ++pe) {
      if (std::ranges::count(all[pe], name) == 0) lacking.push_back(pe);
    }
    if (lacking.empty()) {
      common.push_back(name);
      continue;
    }
    const std::string text = name + " is missing or does not load on " + support::pe_names(lacking);
    rejections += "\n  " + text;
    if (config.job->world->rank != 0) continue;
    support::log(*config.job->services, ISOMEM_LOG_WARN, kLogSubsystem, "the transport " + text);
  }
  return common;
}

}  // namespace

std::unique_ptr<Link> Link::choose(const isomem_proxy_config& config) {
  std::string rejections;
  const std::span plugins(config.transports, config.transport_count);
  for (const std::string& name : common_names(config, rejections)) {
    const auto* plugin = *std::ranges::find(plugins, name, &isomem_transport_plugin::name);
    auto link = std::make_unique<Link>(config, *plugin);
    try {
      support::all_or_none(*config.job->world, [&] { link->open(); });
    } catch (const Error& failure) {
      if (failure.status() == ISOMEM_ERROR_PEER_FAILED) throw;
      const std::string rejection = link->name() + " was rejected " + failure.what();
      support::log(*config.job->services, ISOMEM_LOG_INFO, kLogSubsystem, rejection);
      rejections += "\n  " + rejection;
      continue;
    }
    link->exchange_cards();
    return link;
  }
  throw Error(ISOMEM_ERROR_NOT_SUPPORTED, "no transport works on all PEs:" + rejections);
}

Link::Link(const isomem_proxy_config& config, const isomem_transport_plugin& plugin)
    : job_(*config.job),
      plugin_(plugin),
      args_{.size = sizeof args_,
            .job = config.job,
            .gpu_pci_address = config.gpu_pci_address,
            .node_rank = config.node_rank,
            .context = this} {
  args_.receive = [](void* self, int32_t pe, const void* message, size_t bytes) {
    static_cast<Link*>(self)->receiver_(pe, {static_cast<const char*>(message), bytes});
  };
  args_.peer_address = [](void* self, int32_t pe) -> const void* {
    const std::vector<Card>& cards = static_cast<Link*>(self)->cards_;
    return static_cast<size_t>(pe) < cards.size() ? cards[pe].address.data() : nullptr;
  };
}

Link::~Link() {
  if (opened_) plugin_.close(transport_);
}

void Link::open() {
  support::check(plugin_.open, &args_, &transport_, &capabilities_, card_.address.data());
  opened_ = true;
  capabilities_.device[sizeof capabilities_.device - 1] = '\0';
  if (capabilities_.max_message_bytes < kMinMessageBytes) {
    throw Error(ISOMEM_ERROR_NOT_SUPPORTED,
                "its messages hold " + std::to_string(capabilities_.max_message_bytes) +
                    " bytes, and " + std::to_string(kMinMessageBytes) + " are needed");
  }
  if (capabilities_.max_transfer_bytes < sizeof(uint64_t)) {
    capabilities_.flags &= ~uint64_t{ISOMEM_TRANSPORT_RMA};
  }
}

void Link::exchange_cards() {
  card_.flags = capabilities_.flags;
  card_.max_transfer_bytes = capabilities_.max_transfer_bytes & ~uint64_t{7};  // Whole words.
  card_.max_message_bytes = capabilities_.max_message_bytes & ~uint64_t{7};
  cards_ = support::allgather(*job_.world, card_);
  isomem_transport_capabilities& common = capabilities_;
  for (const Card& card : cards_) {
    common.flags &= card.flags;
    common.max_transfer_bytes = std::min(common.max_transfer_bytes, card.max_transfer_bytes);
    common.max_message_bytes = std::min(common.max_message_bytes, card.max_message_bytes);
  }
}

void Link::Unregister::operator()(isomem_registration* registration) const {
  link->plugin_.unregister_memory(link->transport_, registration);
}

Link::Registration Link::register_memory(Location where, uint64_t bytes, bool remote_access,
                                         Device* device) {
  Registration result;
  if (!has(ISOMEM_TRANSPORT_RMA) && !has(ISOMEM_TRANSPORT_ATOMICS)) return result;

  isomem_error error{};
  const auto attempt = [&](int dmabuf) {
    const isomem_memory_range range{sizeof range, where.address, bytes,
                                    where.memory, dmabuf,        remote_access ? 1 : 0};
    isomem_registration* handle = nullptr;
    result.valid =
        plugin_.register_memory(transport_, &range, &handle, &result.key, &error) == ISOMEM_OK;
    if (result.valid) result.handle = {handle, Unregister{this}};
  };

  const char* cause = error.message;
  if (!where.on_device()) {
    attempt(-1);
  } else if (!device->orders_nic_writes()) {
    cause = "kernels on this GPU may see a NIC's writes out of order";
  } else {
    const int dmabuf =
        has(ISOMEM_TRANSPORT_DMABUF) ? device->export_dmabuf(where.address, bytes) : -1;
    if (dmabuf >= 0) {
      attempt(dmabuf);
      close(dmabuf);
    }
    if (!result.valid && has(ISOMEM_TRANSPORT_DEVICE_MEMORY)) attempt(-1);
    if (*cause == '\0') cause = "it has no access to GPU memory";
  }
  if (!result.valid) {
    support::log(*job_.services, ISOMEM_LOG_INFO, kLogSubsystem,
                 std::to_string(bytes) + " bytes at " + hexadecimal(address_of(where.address)) +
                     " are staged, since " + name() + " cannot register them: " + cause);
  }
  return result;
}

size_t Link::submit(std::span<const isomem_operation> operations) {
  size_t accepted = 0;
  support::check(plugin_.submit, transport_, operations.data(), operations.size(), &accepted);
  return std::min(accepted, operations.size());
}

Link::Progress Link::progress(std::span<isomem_completion> completions) {
  Progress result;
  result.status = plugin_.progress(transport_, completions.data(), completions.size(),
                                   &result.completions, &result.busy, &result.failed_pe, &failure_);
  result.completions = std::min(result.completions, completions.size());
  return result;
}

bool Link::can_sleep() const {
  return ISOMEM_HAS_FIELD(isomem_transport_plugin, &plugin_, prepare_to_sleep) &&
         plugin_.prepare_to_sleep != nullptr;
}

}  // namespace isomem::proxy
