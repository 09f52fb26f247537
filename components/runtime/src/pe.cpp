#include "pe.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <isomem/support/agreement.hpp>
#include <isomem/support/services.hpp>

#include "topology/fabric.hpp"
#include "topology/mapping_trial.hpp"
#include "topology/warnings.hpp"

namespace isomem::runtime {
namespace {

uint32_t chosen_algorithm(const isomem_services& services) {
  const auto name = support::setting(services, "NVSHMEM_COLLECTIVE_ALGORITHM");
  if (name == "packed") return ISOMEM_ALGORITHM_PACKED;
  if (name == "direct") return ISOMEM_ALGORITHM_DIRECT;
  return name == "scheduled" ? ISOMEM_ALGORITHM_SCHEDULED : ISOMEM_ALGORITHM_AUTO;
}

// The inlined fast path has no checks and no proxy, so it is disabled for calls that need either.
void enable_fast_path(isomem_state& state, const isomem_heap_layout& layout) {
  state.window_first = layout.window_first;
  state.window_count = (state.flags & ISOMEM_STATE_CHECK) != 0 ? 0 : layout.window_count;
  state.atomic_window_count =
      (state.flags & ISOMEM_STATE_PROXY_ATOMICS) != 0 ? 0 : state.window_count;
}

}  // namespace

Pe::Pe(const Membership& members, Monitor& monitor, int device_code, OtherSync other_sync)
    : members_(members), services_(*members.job.services), monitor_(monitor) {
  const std::vector<PeRecord> pes = gather_records((device_code & ISOMEM_CODE_FOR_GPU) != 0);
  const TopologyOptions options = topology_options(services_);
  ProvenTopology proven =
      find_proven_topology(members.job, gpu(), pes, options,
                           [this](const Topology& tried) { return device_scratch_config(tried); });
  topology_ = std::move(proven.topology);
  if (members.me() == 0) {
    for (const std::string& warning : find_warnings(pes, options, topology_)) {
      support::log(services_, ISOMEM_LOG_WARN, "topology", warning);
    }
  }

  make_host_state(cores_are_oversubscribed(pes, members.me()));
  if (has_transport() || heap_needs_proxy()) start_proxy();
  start_ibgda(device_code);
  const auto add_nic_queue = [this](const isomem_group& world) -> std::string {
    isomem_error refusal{};
    if (ibgda_) support::check(isomem_ibgda_add_queue, ibgda_.get(), &world, &refusal);
    return refusal.message;
  };
  created_queues_.emplace(services_, atomics_need_transport() ? proxy() : nullptr, add_nic_queue);
  make_heap();
  if (sanitizes()) start_sanitizer(other_sync);
  if (gpu() != nullptr) support::all_or_none(*members.job.world, [&] { fill_device_state(); });
  make_teams(std::move(proven.pool));
  Memory& contents = has_device_heap() ? static_cast<Memory&>(*gpu()) : host_memory_;
  allocations_ = std::make_unique<Allocations>(*heap_, world(), contents, gpu(), committed_on_gpu_,
                                               blocks_.get(), monitor_.allocations());
  log_routes(pes, options);
}

GpuRecord Pe::open_processor(bool has_device_code) {
  processor_ = choose_processor(services_, {has_current_context(), has_device_code},
                                [&] { return open_gpu(services_); });
  if (support::flag_setting(services_, "NVSHMEM_CHECK") || sanitizes()) {
    blocks_ = std::make_unique<BlockTable>(services_, host_memory_, gpu());
  }
  if (gpu() == nullptr) return {};
  GpuRecord record = gpu()->record();
  if (has_device_heap()) record.clique = find_clique(*gpu(), members_);
  ReportQueue::Pages& pages = monitor_.reports().pages();
  reports_for_gpu_ =
      static_cast<ReportQueue::Pages*>(gpu()->register_host_memory(&pages, sizeof pages));
  return record;
}

// Zeros cost nothing to gather. So what all PEs know already is filled in afterwards, and a set of
// cores is sent as the ends of its runs.
std::vector<PeRecord> Pe::gather_records(bool has_device_code) {
  struct Sent {
    GpuRecord gpu;
    int32_t heap_memory;
    int32_t has_node_name;
    CoreSet ends_of_runs;
  };
  const std::vector<Sent> all = support::gather_or_fail(*members_.job.world, [&] {
    const GpuRecord record = open_processor(has_device_code);
    const CoreSet cores = allowed_cores();
    return Sent{record, processor_.heap_memory,
                support::setting(services_, "NVSHMEM_NODE_NAME") ? 1 : 0, cores ^ (cores << 1)};
  });
  std::vector<PeRecord> pes(all.size());
  for (size_t pe = 0; pe < pes.size(); ++pe) {
    pes[pe] = {.node = members_.nodes[pe],
               .machine = members_.locations[pe].host.machine,
               .heap_memory = all[pe].heap_memory,
               .has_node_name = all[pe].has_node_name != 0,
               .gpu = all[pe].gpu,
               .cores = all[pe].ends_of_runs};
    CoreSet& cores = pes[pe].cores;
    for (size_t shift = 1; shift < cores.size(); shift *= 2) cores ^= cores << shift;
  }
  return pes;
}

void Pe::make_host_state(bool oversubscribed) {
  constexpr uint32_t kSpinsWithOwnCore = 4096;
  hooks_ = {.size = sizeof hooks_,
            .context = this,
            .spins_before_yield = oversubscribed ? 1 : kSpinsWithOwnCore,
            .last_call = monitor_.last_call()};
  hooks_.waiting = [](void* context, const isomem_report* report) {
    auto& self = *static_cast<Pe*>(context);
    // A wait inside a component is reported under the name of the API call that led to it.
    isomem_report named = *report;
    if (std::strchr(named.call, '_') == nullptr) {
      std::snprintf(named.call, sizeof named.call, "%s",
                    __atomic_load_n(self.monitor_.last_call(), __ATOMIC_RELAXED));
    }
    self.monitor_.post_wait(Wait(named, Waiter::kHost, &self.host_state_));
  };
  hooks_.name_address = [](void* self, uint64_t address, char* text, size_t capacity) {
    const std::string name = static_cast<Pe*>(self)->monitor_.allocations().name(address);
    std::snprintf(text, capacity, "%s", name.c_str());
  };
  host_state_ = {.abi_version = ISOMEM_ABI_VERSION,
                 .flags = blocks_ ? uint32_t{ISOMEM_STATE_CHECK} : 0U,
                 .my_pe = members_.me(),
                 .n_pes = members_.count(),
                 .report_queue = &monitor_.reports().for_host(),
                 .host = &hooks_,
                 .blocks = blocks_ ? blocks_->for_host() : nullptr};
  if (!has_transport()) return;

  host_state_.flags |= ISOMEM_STATE_PROXY;
  if (heap_needs_proxy()) host_state_.flags |= ISOMEM_STATE_PROXY_ATOMICS;
  // Each spin now polls the network with a system call, so a wait yields after far fewer.
  hooks_.spins_before_yield = std::min(hooks_.spins_before_yield, 128U);
  hooks_.progress = [](void* self) { isomem_proxy_progress(static_cast<Pe*>(self)->proxy()); };
  hooks_.execute = [](void* context, const isomem_request* request, uint64_t* result,
                      isomem_error* error) {
    return static_cast<Pe*>(context)->execute(request, result, error);
  };
}

void Pe::make_heap() {
  const auto groups =
      static_cast<int32_t>(support::number_setting(services_, "NVSHMEM_NVLS_GROUPS_PER_GPU"));
  const char* limit =
      topology_.heap_grows ? "NVSHMEM_MAX_MEMORY_PER_GPU" : "NVSHMEM_SYMMETRIC_SIZE";
  heap_ = std::make_unique<SharedHeap>(
      isomem_heap_config{
          .job = &members_.job,
          .memory = processor_.heap_memory,
          .fixed_size = !topology_.heap_grows,
          .max_bytes = support::number_setting(services_, limit),
          .growth_bytes = support::number_setting(services_, "NVSHMEM_CUMEM_GRANULARITY"),
          .domains = topology_.heap_domains.data(),
          .cuda_context = context(),
          .fabric = is_in_fabric(),
          .multicast = topology_.multicast_gpus.empty() ? 0 : groups},
      network(), ISOMEM_SPACE_HEAP);

  const isomem_heap_layout layout = heap_->layout();
  for (int32_t pe = 0; pe < members_.count(); ++pe) {
    const void* copy = isomem_heap_address(heap_->get(), 0, pe);
    heap_offsets_.push_back(copy == nullptr ? ISOMEM_UNMAPPED
                                            : reinterpret_cast<intptr_t>(copy) -
                                                  reinterpret_cast<intptr_t>(layout.base));
  }
  host_state_.heap_stride = layout.stride;
  host_state_.heap_base = layout.base;
  host_state_.heap_span = layout.span;
  host_state_.heap_committed = layout.committed_bytes;
  host_state_.multicast_limit = layout.multicast_limit;
  host_state_.heap_offsets = heap_offsets_.data();
  monitor_.allocations().set_heap(host_state_);
  if (!has_device_heap()) enable_fast_path(host_state_, layout);
}

void Pe::fill_device_state() {
  const auto upload = [&]<class Word>(const Word* words, size_t count) {
    void* copy = gpu()->allocate(count * sizeof *words);
    gpu()->write(copy, words, count * sizeof *words);
    return static_cast<Word*>(copy);
  };
  const std::array extents{*host_state_.heap_committed, *host_state_.multicast_limit};
  committed_on_gpu_ = upload(extents.data(), extents.size());
  device_state_ = host_state_;
  device_state_.heap_committed = committed_on_gpu_;
  device_state_.multicast_limit = committed_on_gpu_ + 1;
  device_state_.heap_offsets = upload(heap_offsets_.data(), heap_offsets_.size());
  device_state_.report_queue = &reports_for_gpu_->report_queue;
  device_state_.blocks = blocks_ ? blocks_->for_gpu() : nullptr;
  device_state_.report_tickets = static_cast<uint64_t*>(gpu()->allocate(sizeof(uint64_t)));
  device_state_.host = nullptr;
  device_state_.ibgda = ibgda_ ? isomem_ibgda_device_state(ibgda_.get()) : nullptr;
  device_state_.mailbox = sanitizer_ ? isomem_sanitizer_mailbox(sanitizer_->get()) : nullptr;
  device_state_.flags &= ~uint32_t{ISOMEM_STATE_PROXY};
  if (heap_needs_proxy()) {
    device_state_.flags |= ISOMEM_STATE_PROXY | ISOMEM_STATE_PROXY_ATOMICS;
    device_state_.ring = isomem_proxy_ring(proxy());
  }
  enable_fast_path(device_state_, heap_->layout());
}

isomem_heap_config Pe::device_scratch_config(const Topology& topology) const {
  return sized_scratch({.job = &members_.job,
                        .memory = processor_.heap_memory,
                        .fixed_size = has_device_heap() && !topology.heap_grows,
                        .domains = topology.heap_domains.data(),
                        .cuda_context = context(),
                        .fabric = topology.in_fabric[members_.me()],
                        .sibling = heap_ ? heap_->get() : nullptr},
                       ISOMEM_SPACE_DEVICE_SCRATCH);
}

void Pe::make_teams(std::unique_ptr<SharedHeap> tried_scratch) {
  const uint64_t max_teams = support::number_setting(services_, "NVSHMEM_MAX_TEAMS");
  host_teams_ =
      std::make_unique<TeamMemory>(sized_scratch({.job = &members_.job,
                                                  .memory = ISOMEM_MEMORY_HOST,
                                                  .domains = topology_.host_domains.data(),
                                                  .sibling = heap_->get()},
                                                 ISOMEM_SPACE_HOST_SCRATCH),
                                   max_teams, gpu() != nullptr ? Network{proxy()} : network(),
                                   ISOMEM_SPACE_HOST_SCRATCH, host_memory_, host_state_);
  if (gpu() != nullptr) {
    device_teams_ = std::make_unique<TeamMemory>(device_scratch_config(topology_), max_teams,
                                                 network(), ISOMEM_SPACE_DEVICE_SCRATCH, *gpu(),
                                                 device_state_, std::move(tried_scratch));
  }
  isomem_teams_config config{.size = sizeof config,
                             .job = &members_.job,
                             .nodes = members_.nodes.data(),
                             .heap_domains = topology_.heap_domains.data(),
                             .max_user_teams = static_cast<uint32_t>(max_teams),
                             .algorithm = chosen_algorithm(services_),
                             .host = host_teams_->table(),
                             .device = device_teams_ ? device_teams_->table() : nullptr,
                             .heap_memory = processor_.heap_memory};
  multicast_.emplace(services_, topology_, *heap_).install_hooks(config);
  isomem_teams* created = nullptr;
  support::check(isomem_teams_create, &config, &created);
  teams_.reset(created);
}

void Pe::log_routes(const std::vector<PeRecord>& pes, const TopologyOptions& options) const {
  const auto log = [&](const std::string& text) {
    support::log(services_, ISOMEM_LOG_INFO, "topology", text);
  };
  log(fmt::format("heap: {}; {}", heap_->layout().description,
                  gpu() != nullptr ? fmt::format("GPU {}", gpu()->pci_address()) : "no GPU"));
  if (!proxy_) {
    log("no proxy: all peers are mapped, and atomics are native");
  } else {
    log(fmt::format(
        "proxy: {}; needed because {}", isomem_proxy_description(proxy()),
        has_transport() ? topology_.transport_reason : "a GPU has no host-native atomics"));
  }
  if (ibgda_) log(fmt::format("IBGDA: {}", isomem_ibgda_description(ibgda_.get())));
  for (int32_t pe = 0; pe < members_.count(); ++pe) {
    if (pe == members_.me()) continue;
    const std::string route = describe_route(pes, options, topology_, members_.me(), pe);
    log(fmt::format("route to PE {}: {}", pe, route));
  }
}

void Pe::describe(isomem_runtime_view& view) const {
  view.heap_memory = processor_.heap_memory;
  view.gpu_sharing = topology_.gpu_sharing;
  view.mps_sharers = topology_.mps_sharers;
  view.cuda_context = context();
  view.host_state = &host_state_;
  view.device_state = gpu() != nullptr ? &device_state_ : nullptr;
  view.heap = heap_->get();
  view.teams = teams_.get();
  view.network = has_transport() ? isomem_proxy_description(proxy()) : nullptr;
  view.link_bytes_per_second = proxy_ ? isomem_proxy_link_bytes_per_second(proxy()) : 0;
  view.ibgda = ibgda_ ? isomem_ibgda_description(ibgda_.get()) : nullptr;
  view.stream_barriers = gpu() != nullptr ? reports_for_gpu_->stream_barriers : nullptr;
}

}  // namespace isomem::runtime
