#include "ibgda.hpp"

#include <algorithm>
#include <bit>
#include <isomem/core/ibgda/ibgda.hpp>
#include <isomem/core/rma/route.hpp>
#include <isomem/support/agreement.hpp>
#include <isomem/support/services.hpp>
#include <isomem/support/stopwatch.hpp>
#include <utility>

namespace isomem::ibgda {
namespace {

constexpr const char* kIbgdaSubsystem = "transport";

// Offsets in a PE's own words.
enum OwnWord : uint64_t { kProbedWord = 0, kTrialWord = 64, kDiscardedWord = 128 };

QueueBank::Shape shape_from_settings(const isomem_services& services, bool across_bridge) {
  constexpr uint64_t kMaxDepth = 8192;
  const auto handler = support::setting(services, "NVSHMEM_IBGDA_NIC_HANDLER");
  const uint64_t depth = support::number_setting(services, "NVSHMEM_QP_DEPTH", 1024);
  return {
      static_cast<uint32_t>(support::number_setting(services, "NVSHMEM_IBGDA_NUM_RC_PER_PE", 2)),
      static_cast<uint32_t>(std::bit_ceil(std::clamp<uint64_t>(depth, 2, kMaxDepth))),
      handler == "gpu"   ? QueueBank::Ringer::kUsers
      : handler == "cpu" ? QueueBank::Ringer::kDoorman
                         : QueueBank::Ringer::kUsersIfPossible,
      across_bridge};
}

}  // namespace

std::unique_ptr<Ibgda> Ibgda::start(const isomem_ibgda_config& config,
                                    const OpenBridge& open_bridge) {
  try {
    return std::unique_ptr<Ibgda>(new Ibgda(config, open_bridge));
  } catch (const support::Error& failure) {
    config.host_state->ibgda = nullptr;
    support::allgather(*config.job->world, '\0');  // Throws if it was the bootstrap that failed.
    if (config.job->world->rank == 0) {
      support::log(*config.job->services, ISOMEM_LOG_WARN, kIbgdaSubsystem,
                   std::string("NVSHMEM_IB_ENABLE_IBGDA is set, but all PEs use the proxy, as "
                               "IBGDA does not work ") +
                       failure.what());
    }
    return nullptr;
  }
}

Ibgda::Ibgda(const isomem_ibgda_config& config, const OpenBridge& open_bridge) : config_(config) {
  const isomem_group& world = *config.job->world;
  NicCard card{};
  support::all_or_none(world, [&] {
    open(open_bridge);
    card = {nic_->facts().address, regions_->own_place(own_words_),
            nic_->facts().max_transfer_bytes};
  });
  cards_ = support::allgather(world, card);
  for (QueueSet* set : sets()) set->connect(world, cards_);
  regions_->attach(world, own_words_);
  config.host_state->ibgda = hosts_->table();
  support::all_or_none(world, [&] {
    doorman_ = std::make_unique<Doorman>();
    for (const QueueSet* set : sets()) doorman_->add(set->default_bank());
    try_out();
    doorman_->start([this](int32_t pe, const std::string& failure) {
      config_.failed(config_.context, pe,
                     ("ibgda: on " + std::string(nic_->facts().device) + ", to PE " +
                      std::to_string(pe) + ", " + failure)
                         .c_str());
    });
    description_ = describe();
  });
}

void Ibgda::open(const OpenBridge& open_bridge) {
  if (config_.kernel_revision != ISOMEM_IBGDA_REVISION) {
    throw support::Error(
        ISOMEM_ERROR_NOT_SUPPORTED,
        "a file of the program was compiled without it; pass nvcc -rdc=true or -DISOMEM_IBGDA=1");
  }
  const isomem_nic_plugin* plugin = nullptr;
  support::check(config_.load_plugin, config_.context, &plugin);
  nic_ = std::make_unique<Nic>(*plugin,
                               isomem_nic_args{.job = config_.job,
                                               .gpu_pci_address = config_.gpu_pci_address,
                                               .node_rank = config_.node_rank},
                               open_bridge());
  const int32_t pes = config_.job->world->count;
  QueueBank::Shape shape =
      shape_from_settings(*config_.job->services, config_.allocate_on_gpu != nullptr);
  if (config_.allocate_on_gpu != nullptr) {
    kernels_ = std::make_unique<QueueSet>(*nic_, gpu_memory_, shape, pes);
    follow(kernels_->default_bank());
    shape = {.per_pe = 1, .depth = 64, .ringer = QueueBank::Ringer::kUsers};
  }
  hosts_ = std::make_unique<QueueSet>(*nic_, host_memory_, shape, pes);
  regions_ = std::make_unique<NicRegions>(*nic_, sets(), pes);

  // A GPU lends its memory to other devices in pages of this size.
  constexpr size_t kPageBytes = 64 << 10;
  size_t room = 2 * kPageBytes;
  void* block = config_.heap_memory == ISOMEM_MEMORY_DEVICE ? gpu_memory_.allocate(room)
                                                            : nic_->bridge().allocate(room);
  own_words_ = {0, kPageBytes, std::align(kPageBytes, kPageBytes, block, room),
                config_.heap_memory};
}

std::vector<QueueSet*> Ibgda::sets() {
  if (kernels_) return {hosts_.get(), kernels_.get()};
  return {hosts_.get()};
}

// Finds out, while the proxy can still take over, whether the NIC understands our requests. The sum
// carries from byte to byte, so it comes out right only in the host's byte order.
void Ibgda::try_out() {
  constexpr uint64_t kFirst = 0x01020304050607f8;
  constexpr uint64_t kSecond = 0x10;
  isomem_request request{.kind = ISOMEM_REQUEST_PUT_VALUE,
                         .flags = ISOMEM_REQUEST_BLOCKING,
                         .width = 8,
                         .atomic = ISOMEM_ATOMIC_ADD,
                         .pe = (config_.job->world->rank + 1) % config_.job->world->count,
                         .symmetric = core::address_of(own_words_.address) + kTrialWord,
                         .operand = kFirst};
  run_trial_request(request);
  request.kind = ISOMEM_REQUEST_ATOMIC;
  request.operand = kSecond;
  const uint64_t fetched = run_trial_request(request);
  request.kind = ISOMEM_REQUEST_GET_VALUE;
  const uint64_t sum = run_trial_request(request);
  if (fetched == kFirst && sum == kFirst + kSecond) return;
  throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED, "a trial of the NIC's atomic add to " +
                                                       core::hexadecimal(kFirst) + " fetched " +
                                                       core::hexadecimal(fetched) + " and left " +
                                                       core::hexadecimal(sum));
}

uint64_t Ibgda::run_trial_request(const isomem_request& request) {
  const std::chrono::seconds patience(
      support::number_setting(*config_.job->services, "NVSHMEM_LINK_TIMEOUT", 30));
  const auto give_up = [](int32_t pe, const std::string& cause) {
    throw support::Error(ISOMEM_ERROR_NETWORK,
                         "in a trial with PE " + std::to_string(pe) + ", " + cause);
  };
  support::Stopwatch trial;
  core::NicErrand errand({*config_.host_state, ""}, request, true);
  while (!core::run_nic_errand(errand)) {
    doorman_->ring();
    doorman_->look_for_failures(give_up);
    if (trial.elapsed() > patience) give_up(request.pe, "nothing completed");
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  return errand.value();
}

std::string Ibgda::describe() const {
  const QueueBank& bank = users().default_bank();
  return std::string(kernels_ ? "kernels" : "calling threads") + " drive " + nic_->facts().device +
         ", with " + std::to_string(bank.size()) + " queue pairs; " +
         (bank.needs_doorman() ? "a host thread rings the doorbells" : "they ring the doorbells");
}

void Ibgda::attach(const isomem_group& group, const isomem_region& region) {
  const std::optional<std::string> refusal = regions_->attach(group, region);
  if (!refusal || group.rank != 0) return;
  std::call_once(warned_, [&] {
    support::log(*config_.job->services, ISOMEM_LOG_WARN, kIbgdaSubsystem,
                 "the proxy serves symmetric memory that IBGDA cannot register " + *refusal);
  });
}

std::optional<std::string> Ibgda::add_queue(const isomem_group& world) {
  const QueueBank* bank = nullptr;
  try {
    bank = &users().add_bank(world, cards_);
  } catch (const support::Error& failure) {
    if (failure.status() == ISOMEM_ERROR_PEER_FAILED) throw;
    return failure.what();
  }
  support::all_or_none(world, [&] {
    doorman_->add(*bank);
    if (kernels_) follow(*bank);
    users().publish_banks();
  });
  return std::nullopt;
}

uint64_t Ibgda::execute(const isomem_request& request) {
  if (!kernels_ || request.kind != ISOMEM_REQUEST_QUIET) {
    return submit(request, !kernels_ || request.kind == ISOMEM_REQUEST_ATOMIC);
  }
  follow_kernels();
  return submit(core::ordering_request(ISOMEM_REQUEST_QUIET), false);
}

uint64_t Ibgda::submit(const isomem_request& request, bool may_post) {
  return core::submit_by_either({*config_.host_state, ""}, request, may_post,
                                [this](const core::Call&, const isomem_request& rest) {
                                  uint64_t result = 0;
                                  support::check(config_.execute_by_proxy, config_.context, &rest,
                                                 &result);
                                  return result;
                                });
}

void Ibgda::follow(const QueueBank& bank) {
  const std::lock_guard lock(following_);
  for (size_t index = 0; index < bank.size(); ++index) {
    const QueueView queue(bank.queue(index));
    followed_.push_back({queue, bank.pe_of(index), queue.stamp()});
  }
}

// The host cannot post to the kernels' queues. So it waits for them, and then gets a word from each
// peer that they have used, which makes its own quiet probe both ends.
void Ibgda::follow_kernels() {
  const std::lock_guard lock(following_);
  const uint64_t words = core::address_of(own_words_.address);
  for (Followed& followed : followed_) {
    const QueueView& queue = followed.queue;
    const int32_t pe = followed.pe;
    core::spin_until(
        {*config_.host_state, ""},
        [&, published = queue.published()] {
          return queue.has_completed(published) || queue.has_completed(queue.published());
        },
        [&] {
          return core::Diagnostic{ISOMEM_CAUSE_WAITING_PROXY, ISOMEM_REQUEST_QUIET, pe};
        });
    const uint64_t stamp = queue.stamp();
    if (std::exchange(followed.stamp, stamp) == stamp) continue;
    submit({ISOMEM_REQUEST_GET, 0, 0, 0, pe, words + kProbedWord, words + kDiscardedWord, 8}, true);
  }
}

}  // namespace isomem::ibgda
