// Brings IBGDA up on all PEs, or on none.
#include "ibgda.hpp"

#include <algorithm>
#include <bit>
#include <isomem/support/agreement.hpp>
#include <isomem/support/fail.hpp>
#include <isomem/support/services.hpp>

#include "trial.hpp"

namespace isomem::ibgda {
namespace {

void warn(const isomem_job& job, const std::string& message) {
  support::log(*job.services, ISOMEM_LOG_WARN, "transport", message);
}

QpOptions options_from_settings(const isomem_job& job) {
  const isomem_services& services = *job.services;
  constexpr uint64_t kMaxDepth = 8192;
  const auto handler = support::setting(services, "NVSHMEM_IBGDA_NIC_HANDLER");
  const uint64_t depth = support::number_setting(services, "NVSHMEM_QP_DEPTH");
  return {static_cast<uint32_t>(support::number_setting(services, "NVSHMEM_IBGDA_NUM_RC_PER_PE")),
          static_cast<uint32_t>(std::bit_ceil(std::clamp<uint64_t>(depth, 2, kMaxDepth))),
          handler == "gpu"   ? DoorbellMode::kPosters
          : handler == "cpu" ? DoorbellMode::kDoorbellThread
                             : DoorbellMode::kPostersIfMappable,
          static_cast<uint64_t>(job.world->count) <=
              support::number_setting(services, "NVSHMEM_IBGDA_EAGER_PES")};
}

}  // namespace

// If several NICs do not work, the next best is one, and then the proxy.
std::unique_ptr<Ibgda> Ibgda::start(const isomem_ibgda_config& config,
                                    const OpenMapping& open_mapping) {
  const isomem_job& job = *config.job;
  const bool wants_several =
      support::flag_setting(*job.services, "NVSHMEM_IBGDA_ENABLE_MULTI_PORT");
  std::string warning;
  std::unique_ptr<Ibgda> started;
  for (uint32_t max_nics = wants_several ? ISOMEM_IBGDA_MAX_NICS : 1; max_nics != 0 && !started;) {
    started.reset(new Ibgda(config));
    try {
      started->open_nics(open_mapping, max_nics);
      started->connect();
    } catch (const support::Error& failure) {
      config.host_state->ibgda = nullptr;
      max_nics = started->agreed_nics_ > 1 ? 1 : 0;
      started.reset();
      support::allgather(*job.world, '\0');  // Throws again if the bootstrap has failed.
      warning = max_nics != 0 ? "NVSHMEM_IBGDA_ENABLE_MULTI_PORT is set, but each PE uses one NIC, "
                                "as several do not work "
                              : "NVSHMEM_IB_ENABLE_IBGDA is set, but all PEs use the proxy, as "
                                "IBGDA does not work ";
      warning += failure.what();
    }
  }
  if (!warning.empty() && job.world->rank == 0) warn(job, warning);
  return started;
}

void Ibgda::open_nics(const OpenMapping& open_mapping, uint32_t max_nics) {
  do {
    std::vector<Endpoint> endpoints = support::gather_or_fail(*config_.job->world, [&] {
      if (!nics_) prepare(open_mapping);
      return nics_->open_next();
    });
    nics_->add_endpoints(std::move(endpoints));
    agreed_nics_ = std::min(max_nics, nics_->common_nic_count());
  } while (nics_->count() < agreed_nics_);
}

void Ibgda::prepare(const OpenMapping& open_mapping) {
  if (config_.kernel_revision != ISOMEM_IBGDA_REVISION) {
    support::fail(
        ISOMEM_ERROR_NOT_SUPPORTED,
        "a file of the program was compiled without it; pass nvcc -rdc=true or -DISOMEM_IBGDA=1");
  }
  const isomem_nic_plugin* plugin = nullptr;
  support::check(config_.load_plugin, config_.context, &plugin);
  gpu_mapping_ = open_mapping(config_.cuda_context, config_.heap_memory);

  // GPUDirect RDMA pins GPU memory in aligned pages of this size.
  constexpr size_t kPageBytes = 64 << 10;
  size_t room = 2 * kPageBytes;
  void* block = config_.heap_memory == ISOMEM_MEMORY_DEVICE ? gpu_memory_.allocate<char>(room)
                                                            : host_mapping_.allocate(room);
  const isomem_region scratch{0, kPageBytes, std::align(kPageBytes, kPageBytes, block, room),
                              config_.heap_memory};
  const isomem_nic_args args{sizeof args, config_.job, config_.gpu_pci_address, config_.node_rank,
                             config_.transport_device};
  nics_ = std::make_unique<Nics>(*plugin, args, *gpu_mapping_, scratch);
}

// The trial comes first, so that a network that does not work costs only one timeout.
void Ibgda::connect() {
  support::all_or_none(*config_.job->world, [&] {
    const QpOptions options = options_from_settings(*config_.job);
    create_qp_sets(options);
    try_out(*nics_, *host_qps_, *config_.host_state, doorbell_thread_);
    host_qps_->connect_default_queue();
    if (kernel_qps_) kernel_qps_->connect_default_queue();
    doorbell_thread_.start(std::bind_front(&Ibgda::report_failure, this));
    if (kernel_qps_ && !options.is_eager) {
      first_use_ = std::make_unique<FirstUse>(*nics_, *kernel_qps_, *host_requests_);
    }
    describe(options);
  });
}

void Ibgda::create_qp_sets(QpOptions options) {
  const auto watch = [this](const ConnectedQp& qp) {
    if (qp.needs_ringing) needs_ringing_ = true;
    doorbell_thread_.add(qp);
  };
  std::vector<QpSet*> sets;
  if (config_.allocate_on_gpu != nullptr) {
    kernel_qps_ = std::make_unique<QpSet>(*nics_, gpu_memory_, *gpu_mapping_, options,
                                          [this, watch](const ConnectedQp& qp) {
                                            watch(qp);
                                            host_requests_->add_kernel_qp(qp);
                                          });
    sets.push_back(kernel_qps_.get());
    // The host then posts only atomics and flush reads.
    options = {1, 64, DoorbellMode::kPosters, options.is_eager};
  }
  host_qps_ = std::make_unique<QpSet>(*nics_, host_memory_, host_mapping_, options, watch);
  sets.push_back(host_qps_.get());
  regions_ = std::make_unique<MemoryRegions>(*nics_, sets, config_.job->world->count);
  config_.host_state->ibgda = host_qps_->state();
  host_requests_ =
      std::make_unique<HostRequests>(config_, *host_qps_, kernel_qps_ ? &gpu_memory_ : nullptr,
                                     std::bind_front(&Ibgda::report_failure, this));
}

void Ibgda::describe(const QpOptions& options) {
  description_ = fmt::format(
      "{} drive {}, with {} queue pairs to each PE, connected {}; {} the doorbells",
      kernel_qps_ ? "kernels" : "calling threads", nics_->names(),
      options.qps_per_pe + nics_->count() - 1, options.is_eager ? "at init" : "on first use",
      needs_ringing_ ? "a host thread rings" : "they ring");
}

// The doorbell thread and a waiting call may both find a failure. Either way the runtime has heard
// of it, once, by the time this returns.
std::string Ibgda::report_failure(int32_t pe, const std::string& cause) {
  std::string message = fmt::format("ibgda: on {}, to PE {}, {}", nics_->names(), pe, cause);
  const std::lock_guard lock(reporting_);
  if (reported_pes_.insert(pe).second) config_.failed(config_.context, pe, message.c_str());
  return message;
}

void Ibgda::attach(const isomem_group& group, const isomem_region& region,
                   const uint64_t* addresses) {
  const std::optional<std::string> refusal = regions_->attach(group, region, addresses);
  if (!refusal || group.rank != 0) return;
  std::call_once(warned_of_unregistered_, [&] {
    warn(*config_.job,
         fmt::format("the proxy serves symmetric memory that IBGDA cannot register {}", *refusal));
  });
}

void Ibgda::retire_peer(int32_t pe) {
  nics_->give_up(pe);
  host_requests_->retire_idle_kernel_qps(pe);
}

}  // namespace isomem::ibgda
