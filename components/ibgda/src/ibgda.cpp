// Brings IBGDA up on all PEs, or on none.
#include "ibgda.hpp"

#include <algorithm>
#include <bit>
#include <isomem/support/agreement.hpp>
#include <isomem/support/fail.hpp>
#include <isomem/support/services.hpp>
#include <isomem/support/stopwatch.hpp>

namespace isomem::ibgda {
namespace {

void warn(const isomem_job& job, const std::string& message) {
  support::log(*job.services, ISOMEM_LOG_WARN, "transport", message);
}

QpOptions options_from_settings(const isomem_services& services) {
  constexpr uint64_t kMaxDepth = 8192;
  const auto handler = support::setting(services, "NVSHMEM_IBGDA_NIC_HANDLER");
  const uint64_t depth = support::number_setting(services, "NVSHMEM_QP_DEPTH");
  return {static_cast<uint32_t>(support::number_setting(services, "NVSHMEM_IBGDA_NUM_RC_PER_PE")),
          static_cast<uint32_t>(std::bit_ceil(std::clamp<uint64_t>(depth, 2, kMaxDepth))),
          handler == "gpu"   ? DoorbellMode::kPosters
          : handler == "cpu" ? DoorbellMode::kDoorbellThread
                             : DoorbellMode::kPostersIfMappable};
}

}  // namespace

std::unique_ptr<Ibgda> Ibgda::start(const isomem_ibgda_config& config,
                                    const OpenMapping& open_mapping) {
  try {
    return std::unique_ptr<Ibgda>(new Ibgda(config, open_mapping));
  } catch (const support::Error& failure) {
    config.host_state->ibgda = nullptr;
    support::allgather(*config.job->world, '\0');  // Throws again if the bootstrap has failed.
    if (config.job->world->rank == 0) {
      warn(*config.job, fmt::format("NVSHMEM_IB_ENABLE_IBGDA is set, but all PEs use the proxy, as "
                                    "IBGDA does not work {}",
                                    failure.what()));
    }
    return nullptr;
  }
}

Ibgda::Ibgda(const isomem_ibgda_config& config, const OpenMapping& open_mapping) : config_(config) {
  const isomem_group& world = *config.job->world;
  endpoints_ = support::gather_or_fail(world, [&] { return open_nic(open_mapping); });
  for (QpSet* set : qp_sets()) set->connect(world, endpoints_);
  regions_->attach(world, scratch_);
  config.host_state->ibgda = host_qps_->state();
  support::all_or_none(world, [&] {
    for (const QpSet* set : qp_sets()) doorbell_thread_.add(set->default_bank());
    try_out_nic();
    const auto report = std::bind_front(&Ibgda::report_failure, this);
    host_requests_ =
        std::make_unique<HostRequests>(config_, kernel_qps_.get(), scratch_.address, report);
    doorbell_thread_.start(report);

    const QpBank& bank = main_qps().default_bank();
    description_ =
        fmt::format("{} drive {}, with {} queue pairs; {} the doorbells",
                    kernel_qps_ ? "kernels" : "calling threads", nic_->facts().device, bank.size(),
                    bank.needs_doorbell_thread() ? "a host thread rings" : "they ring");
  });
}

EndpointInfo Ibgda::open_nic(const OpenMapping& open_mapping) {
  if (config_.kernel_revision != ISOMEM_IBGDA_REVISION) {
    support::fail(
        ISOMEM_ERROR_NOT_SUPPORTED,
        "a file of the program was compiled without it; pass nvcc -rdc=true or -DISOMEM_IBGDA=1");
  }
  const isomem_nic_plugin* plugin = nullptr;
  support::check(config_.load_plugin, config_.context, &plugin);
  const isomem_nic_args args{.job = config_.job,
                             .gpu_pci_address = config_.gpu_pci_address,
                             .node_rank = config_.node_rank};
  nic_ =
      std::make_unique<Nic>(*plugin, args, open_mapping(config_.cuda_context, config_.heap_memory));

  const int32_t pes = config_.job->world->count;
  QpOptions options = options_from_settings(*config_.job->services);
  if (config_.allocate_on_gpu != nullptr) {
    kernel_qps_ = std::make_unique<QpSet>(*nic_, gpu_memory_, options, pes);
    // The host then posts only atomics and flush reads.
    options = {.qps_per_pe = 1, .depth = 64, .doorbell_mode = DoorbellMode::kPosters};
  }
  host_qps_ = std::make_unique<QpSet>(*nic_, host_memory_, options, pes);
  regions_ = std::make_unique<MemoryRegions>(*nic_, qp_sets(), pes);

  // GPUDirect RDMA pins GPU memory in aligned pages of this size.
  constexpr size_t kPageBytes = 64 << 10;
  size_t room = 2 * kPageBytes;
  void* block = config_.heap_memory == ISOMEM_MEMORY_DEVICE ? gpu_memory_.allocate(room)
                                                            : nic_->allocate(room);
  scratch_ = {0, kPageBytes, std::align(kPageBytes, kPageBytes, block, room), config_.heap_memory};
  return {nic_->facts().address, regions_->register_locally(scratch_),
          nic_->facts().max_transfer_bytes};
}

std::vector<QpSet*> Ibgda::qp_sets() {
  if (kernel_qps_) return {host_qps_.get(), kernel_qps_.get()};
  return {host_qps_.get()};
}

// Checks that the NIC understands our WQEs, while the job can still fall back to the proxy. The add
// carries from one byte to the next, so the sum is right only if the NIC uses the host's byte
// order.
void Ibgda::try_out_nic() {
  constexpr uint64_t kFirst = 0x01020304050607f8;
  constexpr uint64_t kSecond = 0x10;
  isomem_request request{.kind = ISOMEM_REQUEST_PUT_VALUE,
                         .flags = ISOMEM_REQUEST_BLOCKING,
                         .width = 8,
                         .atomic = ISOMEM_ATOMIC_ADD,
                         .pe = (config_.job->world->rank + 1) % config_.job->world->count,
                         .symmetric = core::address_of(scratch_.address) + kTrialWord,
                         .operand = kFirst};
  run_trial_request(request);
  request.kind = ISOMEM_REQUEST_ATOMIC;
  request.operand = kSecond;
  const uint64_t fetched = run_trial_request(request);
  request.kind = ISOMEM_REQUEST_GET_VALUE;
  const uint64_t sum = run_trial_request(request);
  if (fetched == kFirst && sum == kFirst + kSecond) return;
  support::fail(ISOMEM_ERROR_NOT_SUPPORTED,
                "a trial of the NIC's atomic add to {:#x} fetched {:#x} and left {:#x}", kFirst,
                fetched, sum);
}

// Unlike a program's request, it has a time limit, and its failure is not reported to the runtime.
uint64_t Ibgda::run_trial_request(const isomem_request& request) {
  const std::chrono::seconds timeout(
      support::number_setting(*config_.job->services, "NVSHMEM_LINK_TIMEOUT"));
  const auto give_up = [](int32_t pe, const std::string& cause) {
    support::fail(ISOMEM_ERROR_NETWORK, "in a trial with PE {}, {}", pe, cause);
  };
  support::Stopwatch stopwatch;
  core::IbgdaOp op({core::Call{*config_.host_state, ""}, request});
  while (!is_done(op) && !op.needs_proxy()) {
    if (core::take_ibgda_step(op)) continue;
    doorbell_thread_.ring_doorbells();
    doorbell_thread_.check_for_errors(give_up);
    if (stopwatch.elapsed() > timeout) give_up(request.pe, "nothing completed");
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  return op.value();
}

// The doorbell thread and a waiting call may both find a failure. Either way the runtime has heard
// of it, once, by the time this returns.
std::string Ibgda::report_failure(int32_t pe, const std::string& cause) {
  std::string message = fmt::format("ibgda: on {}, to PE {}, {}", nic_->facts().device, pe, cause);
  const std::lock_guard lock(reporting_);
  if (reported_pes_.insert(pe).second) config_.failed(config_.context, pe, message.c_str());
  return message;
}

void Ibgda::attach(const isomem_group& group, const isomem_region& region) {
  const std::optional<std::string> refusal = regions_->attach(group, region);
  if (!refusal || group.rank != 0) return;
  std::call_once(warned_of_unregistered_, [&] {
    warn(*config_.job,
         fmt::format("the proxy serves symmetric memory that IBGDA cannot register {}", *refusal));
  });
}

std::optional<std::string> Ibgda::add_queue(const isomem_group& world) {
  const QpBank* bank = nullptr;
  try {
    bank = &main_qps().add_bank(world, endpoints_);
  } catch (const support::Error& failure) {
    if (failure.status() == ISOMEM_ERROR_PEER_FAILED) throw;
    return failure.what();
  }
  support::all_or_none(world, [&] {
    doorbell_thread_.add(*bank);
    if (kernel_qps_) host_requests_->add_kernel_qps(*bank);
    main_qps().publish_banks();
  });
  return std::nullopt;
}

}  // namespace isomem::ibgda
