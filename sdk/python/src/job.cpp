// Opens and closes the job, and allocates and frees its blocks.
#include "job.hpp"

#include <algorithm>

#include "host_remains.hpp"

namespace isomem::python {
namespace {

// It outlives Python's last finalize if other code has initialized the library too. It is never
// destroyed at exit, when the CUDA driver may be gone.
Job* current_job = nullptr;

bool is_running(const Job* job) {
  return job != nullptr && job->number() == isomem_finished_jobs();
}

void finalize_library() {
  call_library(CallKind::kCollective, [](Guard&) { nvshmem_finalize(); });
}

template <class Element>
std::vector<Element> gather_on_cpu(const isomem_group& world, const std::vector<Element>& mine) {
  std::vector<Element> all(mine.size() * world.count);
  call_library(CallKind::kCollective, [&](Guard& guard) {
    isomem_error error;
    const isomem_status status = world.allgather(world.context, mine.data(), all.data(),
                                                 mine.size() * sizeof(Element), &error);
    guard.check();
    if (status != ISOMEM_OK) support::fail(status, "allocating or collecting: {}", error.message);
  });
  return all;
}

void warn_of_lost_memory(const char* cause) {
  const std::string text = fmt::format(
      "finalize could not keep the memory of live arrays ({}); do not use them any more", cause);
  if (PyErr_WarnEx(PyExc_RuntimeWarning, text.c_str(), 2) != 0) throw nb::python_error();
}

}  // namespace

Job::Job() : view_(*isomem_runtime_get_view(isomem_own_runtime())) {
  call_library(CallKind::kCollective, [&](Guard& guard) {
    guard.set_call_site("isomem.init, for staging");
    nvshmem_barrier_all();  // It completes init.
    guard.check();
    staging_ = static_cast<char*>(nvshmem_malloc(3 * staging_unit()));
  });
  if (view_.cuda_context != nullptr) gpu_ = open_gpu(view_.cuda_context);
  note_job_state(*view_.host_state);
}

void Job::open() {
  if (isomem_own_runtime() == nullptr) refuse("the library is not initialized");
  if (!is_running(current_job)) delete std::exchange(current_job, new Job);
  ++current_job->inits_;
}

void Job::close() {
  Job* const job = find();
  if (job == nullptr) return;
  if (job->inits_ == 1 && Guard::count() != 0) {
    refuse("finalize was called while another call of isomem is running");
  }
  --job->inits_;
  if (is_out_of_step()) return;  // The other PEs learn of this one's exit instead.
  if (job->inits_ != 0) return finalize_library();
  job->finalize_and_keep_lent_memory();
  if (!is_running(job)) std::exchange(job->in_flight_, {});
}

std::span<char> Job::mapped_heaps() const {
  const isomem_state& state = *view_.host_state;
  int64_t lowest = 0;
  int64_t highest = 0;
  for (const int64_t offset : std::span(state.heap_offsets, view_.n_pes)) {
    if (offset == ISOMEM_UNMAPPED) continue;
    lowest = std::min(lowest, offset);
    highest = std::max(highest, offset);
  }
  return {state.heap_base + lowest, highest - lowest + state.heap_span};
}

void Job::finalize_and_keep_lent_memory() {
  std::vector<std::shared_ptr<Memory>> in_use;
  Ranges ranges;
  for (const std::weak_ptr<Memory>& lent : lent_) {
    const std::shared_ptr<Memory> memory = lent.lock();
    if (!memory) continue;
    in_use.push_back(memory);
    ranges[memory->data] = std::max(ranges[memory->data], memory->data + memory->bytes);
  }
  if (ranges.empty()) return finalize_library();

  std::shared_ptr<Remains> remains;
  std::string cause;
  try {
    remains = heap_is_on_gpu() ? gpu_->hold(view_.heap, ranges, mapped_heaps())
                               : hold_host_memory(view_.heap, ranges, view_.host_state->heap_base);
  } catch (const support::Error& error) {
    cause = error.what();
  }
  const auto restore = [&] {
    if (is_running(this)) return;
    if (!remains) return warn_of_lost_memory(cause.c_str());
    try {
      remains->restore();
    } catch (const support::Error& error) {
      return warn_of_lost_memory(error.what());
    }
    for (const std::shared_ptr<Memory>& memory : in_use) memory->remains = remains;
  };
  try {
    finalize_library();
  } catch (...) {  // The library releases the heap even if its barrier fails.
    restore();
    throw;
  }
  restore();
}

Job* Job::find() {
  return is_running(current_job) && current_job->inits_ != 0 ? current_job : nullptr;
}

Job& Job::get() {
  if (Job* const job = find()) return *job;
  refuse("there is no job; call isomem.init() first");
}

bool Job::is_symmetric(const void* address) const {
  const isomem_state& state = *view_.host_state;
  return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(state.heap_base) <
         state.heap_span;
}

// A CPU gains from pieces that fit its caches, and a GPU from few launches.
size_t Job::staging_unit() const { return heap_is_on_gpu() ? 16 << 20 : 4 << 20; }

// Only all PEs together can allocate, so every team's part is set aside in init. The world has one
// unit, the next two built-in teams and the program's first six share one, and the rest share one.
Job::Staging Job::staging_of(int team) const {
  constexpr int kLarge = 8;
  constexpr int kSmall = 256;
  const size_t unit = staging_unit();
  if (team == NVSHMEM_TEAM_WORLD) return {staging_, unit};
  int index = team - 1;
  if (team >= NVSHMEM_TEAMS_MIN) {
    index = team - NVSHMEM_TEAMS_MIN + NVSHMEMX_TEAM_NODE;
    if (index >= kLarge) index = team - 1;
  } else if (team > NVSHMEMX_TEAM_NODE) {
    index = kLarge + team - NVSHMEMX_TEAM_SAME_MYPE_NODE;
  }
  if (index < kLarge) return {staging_ + unit + index * (unit / kLarge), unit / kLarge};
  if (index >= kLarge + kSmall)
    refuse("team {} has no staging buffer; pass symmetric arrays", team);
  return {staging_ + 2 * unit + (index - kLarge) * (unit / kSmall), unit / kSmall};
}

std::shared_ptr<Memory> Job::allocate(size_t bytes, size_t alignment, Contents contents) {
  collect();
  bytes = std::max<size_t>(bytes, 1);  // An empty array has a symmetric address too.
  void* data = nullptr;
  const std::string site = find_call_site();
  call_library(CallKind::kCollective, [&](Guard& guard) {
    guard.set_call_site(site);
    data = contents == kZeroed ? nvshmem_calloc(1, bytes)
           : alignment != 0    ? nvshmem_align(alignment, bytes)
                               : nvshmem_malloc(bytes);
  });
  auto memory = std::make_shared<Memory>(Memory{static_cast<char*>(data), bytes, number_});
  blocks_[memory->data] = {bytes, memory};
  return memory;
}

std::vector<char*> Job::dropped_everywhere() const {
  constexpr size_t kBits = 64;
  std::vector<uint64_t> dropped((blocks_.size() + kBits - 1) / kBits);
  size_t index = 0;
  for (const auto& [data, block] : blocks_) {
    dropped[index / kBits] |= static_cast<uint64_t>(block.memory.expired()) << (index % kBits);
    ++index;
  }
  if (dropped.empty()) return {};
  const std::vector<uint64_t> all = gather_on_cpu(*view_.world, dropped);
  for (size_t at = 0; at < all.size(); ++at) dropped[at % dropped.size()] &= all[at];

  std::vector<char*> found;
  index = 0;
  for (const auto& [data, block] : blocks_) {
    if ((dropped[index / kBits] >> (index % kBits) & 1) != 0) found.push_back(data);
    ++index;
  }
  return found;
}

size_t Job::collect() {
  size_t freed = 0;
  for (char* const data : dropped_everywhere()) {
    call_library(CallKind::kCollective, [&](Guard& guard) {
      guard.set_call_site("isomem.collect");
      if (freed == 0) {  // Work that was queued or started before the drop may still use the array.
        if (gpu_) gpu_->wait_for_all_streams();
        nvshmem_barrier_all();
        guard.check();
      }
      nvshmem_free(data);
    });
    freed += blocks_.extract(data).mapped().bytes;
  }
  return freed;
}

const Job::Block* Job::block_at(char* address) const {
  auto after = blocks_.upper_bound(address);
  if (after == blocks_.begin()) return nullptr;
  const auto& [start, block] = *--after;
  return address < start + block.bytes ? &block : nullptr;
}

std::shared_ptr<Memory> Job::alias(char* data, size_t bytes, char* original) const {
  auto memory = std::make_shared<Memory>(Memory{data, bytes, number_});
  if (const Block* const block = block_at(original)) memory->block = block->memory.lock();
  return memory;
}

void Job::lend(const std::shared_ptr<Memory>& memory) {
  if (memory->bytes == 0 || std::exchange(memory->is_lent, true)) return;
  if (lent_.size() == lent_.capacity()) {
    std::erase_if(lent_, [](const std::weak_ptr<Memory>& lent) { return lent.expired(); });
    lent_.reserve(2 * lent_.size());
  }
  lent_.push_back(memory);
}

}  // namespace isomem::python
