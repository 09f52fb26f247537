// Starts the proxies of a test's job, and attaches their heaps.
#include "cluster.hpp"

#include <isomem/core/proxy/ring.hpp>

namespace isomem::proxy::test {
namespace {

constexpr uint64_t kCommittedBytes = kHeapBytes;

Pe& pe_at(void* context) { return *static_cast<Pe*>(context); }

void note_wait(void* context, const isomem_report* report) {
  if (report->cause == ISOMEM_CAUSE_WAITING_PROXY) {
    pe_at(context).last_awaited_pe = report->values[1];
    if (core::describe_cause(*report).find("cudaStreamSynchronize") != std::string::npos) {
      pe_at(context).reported_blocked_copy = true;
    }
  }
}

void note_failure(void* context, isomem_status status, int32_t pe, const char* message) {
  const std::lock_guard lock(pe_at(context).mutex);
  pe_at(context).reported_failures += fmt::format("status {}, PE {}: {}\n", status, pe, message);
}

}  // namespace

uint64_t Pe::request(const isomem_request& what) {
  if (!cluster->config.from_kernels) {
    const Fabric::CountPolls counting(polls_while_waiting);
    return proxy->execute(what);
  }
  // A kernel reads a small operand itself, so the thread that plays it needs an accessible alias.
  isomem_request reachable = what;
  if (has_local_operand(what) && what.extent <= core::kMaxInlinePutBytes) {
    reachable.operand = address_of(cluster->device_memory.view(pointer_to(what.operand)));
  }
  return from_kernel(reachable);
}

uint64_t Pe::from_kernel(const isomem_request& what, KernelMemory operand) {
  core::RingOp op({core::Call{kernel_state, "kernel"}, what}, operand == KernelMemory::kGlobal);
  return core::run_request(op);
}

void Pe::put(uint64_t offset, const void* source, uint64_t bytes, int32_t pe, uint8_t flags) {
  request(
      {ISOMEM_REQUEST_PUT, flags, 0, 0, pe, address_of(heap + offset), address_of(source), bytes});
}

void Pe::get(void* dest, uint64_t offset, uint64_t bytes, int32_t pe, uint8_t flags) {
  request(
      {ISOMEM_REQUEST_GET, flags, 0, 0, pe, address_of(heap + offset), address_of(dest), bytes});
}

void Pe::put_word(const char* symmetric, uint64_t value, int32_t pe, uint8_t flags) {
  request({ISOMEM_REQUEST_PUT_VALUE, flags, sizeof value, 0, pe, address_of(symmetric), value});
}

uint64_t Pe::atomic(uint64_t offset, const Atomic& what, int32_t pe, uint8_t flags) {
  return request({ISOMEM_REQUEST_ATOMIC, flags, what.width, what.operation, pe,
                  address_of(heap + offset), what.operand, what.compare});
}

char* Pe::own(uint64_t offset) const { return cluster->device_memory.view(heap + offset); }

std::string Pe::failures() {
  const std::lock_guard lock(mutex);
  return reported_failures;
}

Cluster::Cluster(const Config& how, const std::function<void(Cluster&)>& prepare)
    : config(how), fabric(how.capabilities, how.pes, device_memory), job(how.pes), pes_(how.pes) {
  if (prepare) prepare(*this);
  for (Pe& pe : pes_) {
    pe.host_heap.resize(config.device_heap ? 0 : kHeapBytes / sizeof(uint64_t));
    pe.heap =
        config.device_heap ? allocate_device_heap() : reinterpret_cast<char*>(pe.host_heap.data());
  }
  job.run([this](const isomem_job& own_job) { start(pes_[own_job.world->rank], own_job); });
}

void Cluster::start(Pe& pe, const isomem_job& own_job) {
  pe.cluster = this;
  pe.rank = own_job.world->rank;
  for (const Pe& other : pes_) {
    const bool mapped = &other == &pe || !config.has_transport;
    pe.heap_offsets.push_back(mapped ? other.heap - pe.heap : ISOMEM_UNMAPPED);
  }
  pe.kernel_hooks = {.size = sizeof pe.kernel_hooks, .context = &pe, .waiting = note_wait};
  pe.host_hooks = pe.kernel_hooks;
  pe.kernel_hooks.progress = [](void* context) {
    pe_at(context).polls_while_waiting.fetch_add(1, std::memory_order_relaxed);
  };
  pe.host_state = {.abi_version = ISOMEM_ABI_VERSION,
                   .my_pe = pe.rank,
                   .n_pes = config.pes,
                   .heap_base = pe.heap,
                   .heap_committed = &kCommittedBytes,
                   .heap_offsets = pe.heap_offsets.data(),
                   .report_queue = &pe.report_queue,
                   .host = &pe.host_hooks};

  const int32_t memory = config.device_heap ? ISOMEM_MEMORY_DEVICE : ISOMEM_MEMORY_HOST;
  const isomem_proxy_config proxy_config{.size = sizeof proxy_config,
                                         .job = &own_job,
                                         .transports = &plugin,
                                         .transport_count = config.has_transport ? 1U : 0U,
                                         .heap_memory = memory,
                                         .host_state = &pe.host_state,
                                         .context = &pe,
                                         .failed = note_failure};
  pe.proxy = std::make_unique<Proxy>(
      proxy_config,
      [&]() -> std::unique_ptr<Device> {
        if (cuda_context != nullptr) return open_cuda_device(cuda_context, *own_job.services);
        if (!config.device_heap && !config.from_kernels) return nullptr;
        return std::make_unique<FakeDevice>(device_memory, device);
      },
      max_queued_tasks);
  pe.proxy->open_queues(config.queues);
  pe.kernel_state = pe.host_state;
  pe.kernel_state.host = &pe.kernel_hooks;
  pe.kernel_state.ring = pe.proxy->ring();

  for (uint64_t offset = 0; offset < kHeapBytes; offset += kRegionBytes) {
    pe.proxy->attach(ISOMEM_SPACE_HEAP, *own_job.world,
                     {offset, kRegionBytes, pe.heap + offset, memory});
  }
  pe.proxy->attach(ISOMEM_SPACE_HOST_SCRATCH, *own_job.world,
                   {0, kScratchBytes, pe.scratch, ISOMEM_MEMORY_HOST});
}

void Cluster::on_all(const std::function<void(Pe&)>& body) {
  job.run([&](const isomem_job& own_job) { body(pes_[own_job.world->rank]); });
}

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
  return true;
}

Error error_of(const std::function<void()>& body) {
  isomem_error error{};
  const isomem_status status = support::to_status(&error, body);
  return {status, error.message};
}

}  // namespace isomem::proxy::test
