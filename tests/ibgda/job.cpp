// Sets up the threads, heaps and fake proxies of a test job.
#include "job.hpp"

namespace ibgda_test {
namespace {

class UnmappableDoorbell final : public ibgda::GpuMapping {
  std::shared_ptr<char> map_uar_page(char*) override { return nullptr; }
};

}  // namespace

Pe::Pe(Job& owner, const isomem_job& job_of_pe, const Options& options)
    : rank(job_of_pe.world->rank),
      next((rank + 1) % options.pes),
      world(*job_of_pe.world),
      job_(owner) {
  hooks_.waiting = [](void*, const isomem_report* report) {
    if (report->waited_ns > 60'000'000'000) throw std::runtime_error(core::describe(*report));
  };
  host_state = {
      .my_pe = rank, .n_pes = options.pes, .report_queue = &report_queue_, .host = &hooks_};
  options.before_start(rank);
  isomem_ibgda_config config{
      .size = sizeof config,
      .job = &job_of_pe,
      .heap_memory = ISOMEM_MEMORY_HOST,
      .kernel_revision = rank == options.pe_without_code ? 0U : ISOMEM_IBGDA_REVISION,
      .host_state = &host_state,
      .context = this};
  config.load_plugin = [](void*, const isomem_nic_plugin** out, isomem_error* error) {
    return support::to_status(error, [&] { *out = isomem_nic_entry(); });
  };
  config.allocate_on_gpu = [](void* self, uint64_t bytes, void** out, isomem_error* error) {
    return support::to_status(error,
                              [&] { *out = static_cast<Pe*>(self)->gpu_memory_.allocate(bytes); });
  };
  if (!options.has_gpu) config.allocate_on_gpu = nullptr;
  // As on a GPU, running threads see a single word whole, and after all earlier writes.
  config.write_to_gpu = [](void*, void* to, const void* from, uint64_t bytes, isomem_error* error) {
    return support::to_status(error, [&] {
      if (bytes != sizeof(uint32_t)) return void(std::memcpy(to, from, bytes));
      core::store_release(static_cast<uint32_t*>(to), *static_cast<const uint32_t*>(from));
    });
  };
  config.execute_by_proxy = [](void* self, const isomem_request* request, uint64_t* result,
                               isomem_error* error) {
    return support::to_status(error, [&] { *result = static_cast<Pe*>(self)->proxy(*request); });
  };
  config.failed = [](void* context, int32_t, const char* message) {
    Pe& self = *static_cast<Pe*>(context);
    const std::lock_guard lock(self.job_.mutex);
    self.job_.failures.emplace_back(message);
    core::store_release(&self.report_queue_.abort, uint64_t{1});
  };
  ibgda = ibgda::Ibgda::start(config, [&](void*, int32_t) {
    return options.doorbell_maps ? std::make_unique<ibgda::GpuMapping>()
                                 : std::make_unique<UnmappableDoorbell>();
  });
  EXPECT_EQ(ibgda == nullptr, host_state.ibgda == nullptr);
  kernel_state = host_state;
  kernel_state.ibgda = ibgda ? ibgda->device_state() : nullptr;
}

std::vector<isomem_region> Pe::regions() {
  constexpr size_t kEnds[] = {4096, 4104, 12288, 20000, kHeapBytes - kUnregisteredBytes};
  std::vector<isomem_region> all;
  for (size_t start = 0; const size_t end : kEnds) {
    all.push_back({start, end - start, at(start), ISOMEM_MEMORY_HOST});
    start = end;
  }
  return all;
}

void Pe::attach_heap() {
  for (const isomem_region& region : regions()) ibgda->attach(world, region);
}

uint64_t Pe::proxy(const isomem_request& request) {
  const std::lock_guard lock(mutex_);
  const bool is_quiet = request.kind == ISOMEM_REQUEST_QUIET;
  if (!is_quiet) deferred_.push_back(request), ++proxied;
  if (!is_quiet && request.flags == 0) return 0;
  for (const isomem_request& due : std::exchange(deferred_, {})) {
    char* remote = job_.pe(due.pe).at(due.symmetric - core::address_of(heap_.data()));
    auto* local = reinterpret_cast<char*>(due.operand);
    if (due.kind == ISOMEM_REQUEST_PUT) std::memcpy(remote, local, due.extent);
    if (due.kind == ISOMEM_REQUEST_GET) std::memcpy(local, remote, due.extent);
    if (due.kind == ISOMEM_REQUEST_PUT_VALUE) std::memcpy(remote, &due.operand, due.width);
  }
  return 0;
}

uint64_t Pe::submit(const isomem_request& request) {
  if (kernel_state.ibgda == nullptr) return ibgda->execute(request);
  core::IbgdaOp op({core::Call{kernel_state, "test"}, request});
  return core::run_to_end(op, [&] {
    if (!op.needs_proxy()) return core::take_ibgda_step(op);
    op.finish(proxy(op.proxy_request()));
    return true;
  });
}

void Pe::put(size_t to, const void* from, size_t bytes, int pe, uint8_t flags) {
  submit({ISOMEM_REQUEST_PUT, flags, 0, 0, pe, core::address_of(at(to)), core::address_of(from),
          bytes});
}

void Pe::get(void* to, size_t from, size_t bytes, int pe, uint8_t flags) {
  submit({ISOMEM_REQUEST_GET, flags, 0, 0, pe, core::address_of(at(from)), core::address_of(to),
          bytes});
}

void Pe::put_word(size_t to, uint64_t value, int pe, uint8_t flags) {
  submit({ISOMEM_REQUEST_PUT_VALUE, flags, 8, 0, pe, core::address_of(at(to)), value});
}

isomem_request Pe::atomic(uint8_t operation, uint8_t width, size_t offset, uint64_t operand,
                          uint64_t compare, int pe, uint8_t flags) {
  return {ISOMEM_REQUEST_ATOMIC,        flags,   width,  operation, pe,
          core::address_of(at(offset)), operand, compare};
}

// With so long a delay, a write reaches memory only when a read flushes it.
Job::Job(Options options)
    : options_(std::move(options)),
      threads_(options_.pes, {{"NVSHMEM_IBGDA_NIC_HANDLER", options_.handler},
                              {"NVSHMEM_QP_DEPTH", options_.depth},
                              {"NVSHMEM_IBGDA_NUM_RC_PER_PE", options_.qps_per_pe}}),
      pes_(options_.pes) {
  controls.write_delay = std::chrono::hours(1);
  controls.max_message_bytes = 5004;
}

Job::~Job() {
  EXPECT_EQ(controls.live_objects, 0);
  controls.big_endian_atomics = false;
  controls.is_mlx5 = true;
}

void Job::run_any(const std::function<void(Pe&)>& body) {
  threads_.run([&](const isomem_job& job_of_pe) {
    Pe own(*this, job_of_pe, options_);
    pes_[own.rank] = &own;
    barrier();
    body(own);
    barrier();
  });
}

void Job::run(const std::function<void(Pe&)>& body) {
  run_any([&](Pe& own) {
    ASSERT_TRUE(own.ibgda) << log();
    own.attach_heap();
    if (own.rank != 0) return;
    controls.wqes = controls.inline_wqes = controls.cqes = controls.doorbells = 0;
    body(own);
  });
}

void in_parallel(int threads, const std::function<void(int)>& body) {
  std::vector<std::jthread> running;
  running.reserve(threads);
  for (int thread = 0; thread < threads; ++thread) running.emplace_back(body, thread);
}

void await(const std::function<bool()>& condition) {
  for (int naps = 0; !condition(); ++naps) {
    ASSERT_LT(naps, 60'000);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace ibgda_test
