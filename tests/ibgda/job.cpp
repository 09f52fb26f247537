// Sets up the threads, heaps and fake proxies of a test job.
#include "job.hpp"

#include <isomem/support/agreement.hpp>

namespace ibgda_test {
namespace {

class FakeMapping final : public ibgda::GpuMapping {
 public:
  FakeMapping(Pe& pe, const Options& options) : pe_(pe), doorbell_maps_(options.doorbell_maps) {}

 private:
  std::shared_ptr<char> map_uar_page(char* page) override {
    const std::lock_guard lock(pe_.cuda);
    return doorbell_maps_ ? GpuMapping::map_uar_page(page) : nullptr;
  }
  std::shared_ptr<void> allocate_pages(size_t bytes) override {
    const std::lock_guard lock(pe_.cuda);
    pe_.pinned_bytes += bytes;
    return GpuMapping::allocate_pages(bytes);
  }

  Pe& pe_;
  bool doorbell_maps_;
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
      .transport_device = "",
      .heap_memory = ISOMEM_MEMORY_HOST,
      .kernel_revision = rank == options.pe_without_code ? 0U : ISOMEM_IBGDA_REVISION,
      .host_state = &host_state,
      .context = this};
  config.load_plugin = [](void*, const isomem_nic_plugin** out, isomem_error* error) {
    return support::to_status(error, [&] { *out = isomem_nic_entry(); });
  };
  config.allocate_on_gpu = [](void* self, uint64_t bytes, void** out, isomem_error* error) {
    Pe& pe = *static_cast<Pe*>(self);
    const std::lock_guard lock(pe.cuda);
    pe.gpu_bytes += bytes;
    return support::to_status(error, [&] { *out = pe.gpu_memory_.allocate<char>(bytes); });
  };
  if (!options.has_gpu) config.allocate_on_gpu = nullptr;
  // As on a GPU, running threads see a single word whole, and after all earlier writes.
  config.write_to_gpu = [](void* self, void* to, const void* from, uint64_t bytes,
                           isomem_error* error) {
    const std::lock_guard lock(static_cast<Pe*>(self)->cuda);
    return support::to_status(error, [&] {
      if (bytes == sizeof(uint32_t)) {
        core::store_release(static_cast<uint32_t*>(to), *static_cast<const uint32_t*>(from));
      } else if (bytes == sizeof(uint64_t)) {
        core::store_release(static_cast<uint64_t*>(to), *static_cast<const uint64_t*>(from));
      } else if (bytes != 0) {
        std::memcpy(to, from, bytes);
      }
    });
  };
  config.execute_by_proxy = [](void* self, const isomem_request* request, uint64_t* result,
                               isomem_error* error) {
    return support::to_status(error, [&] { *result = static_cast<Pe*>(self)->proxy(*request); });
  };
  config.failed = [](void* context, int32_t, const char* message) {
    Pe& self = *static_cast<Pe*>(context);
    self.job_.add_failure(message);
    core::store_release(&self.report_queue_.abort, uint64_t{1});
  };
  ibgda = ibgda::Ibgda::start(
      config, [&](void*, int32_t) { return std::make_unique<FakeMapping>(*this, options); });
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

void Pe::attach(const isomem_region& region) {
  const auto address = reinterpret_cast<uint64_t>(region.address);
  ibgda->attach(world, region, isomem::support::allgather(world, address).data());
}

void Pe::attach_heap() {
  for (const isomem_region& region : regions()) attach(region);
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

uint64_t Pe::submit(const isomem_request& request, uint8_t argument) {
  if (kernel_state.ibgda == nullptr) return ibgda->execute(request);
  core::IbgdaOp op({core::Call{kernel_state, "test"}, request});
  op.request().argument = argument;
  return core::run_to_end(op, [&] {
    if (!op.needs_proxy()) {
      const bool has_advanced = core::take_ibgda_step(op);
      steps += has_advanced ? 1 : 0;
      return has_advanced;
    }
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

std::map<std::string, std::string> settings_of(const Options& options) {
  std::map<std::string, std::string> settings = options.other_settings;
  settings.insert({{"NVSHMEM_IBGDA_NIC_HANDLER", options.handler},
                   {"NVSHMEM_QP_DEPTH", options.depth},
                   {"NVSHMEM_IBGDA_NUM_RC_PER_PE", options.qps_per_pe},
                   {"NVSHMEM_IBGDA_EAGER_PES", options.is_eager ? "64" : "0"},
                   {"NVSHMEM_IBGDA_ENABLE_MULTI_PORT", options.nics > 1 ? "1" : "0"},
                   {"NVSHMEM_LINK_TIMEOUT", options.link_timeout}});
  return settings;
}

// With so long a delay, a write is sure to reach memory only when a read flushes it. The longest
// WQE, and so a stripe, is 4096 bytes.
Job::Job(Options options)
    : options_(std::move(options)),
      threads_(options_.pes, settings_of(options_)),
      pes_(options_.pes) {
  controls.write_delay = std::chrono::hours(1);
  controls.max_message_bytes = 5004;
  controls.nics = options_.nics;
}

Job::~Job() {
  EXPECT_EQ(controls.live_objects, 0);
  std::destroy_at(&controls);
  std::construct_at(&controls);
}

std::vector<std::string> Job::failures() {
  const std::lock_guard lock(mutex);
  return failures_;
}

void Job::add_failure(const char* message) {
  const std::lock_guard lock(mutex);
  failures_.emplace_back(message);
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
    controls.round_trip_wqes = 0;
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
