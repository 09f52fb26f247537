#include "job.hpp"

#include <fmt/core.h>
#include <isomem/component/inventory.h>
#include <nvshmem.h>

#include <cstdlib>
#include <cstring>
#include <isomem/support/configuration.hpp>
#include <isomem/support/services.hpp>

#include "output/print.hpp"

namespace isomem::bench {
namespace {

// Init reads the settings, so this must run before it. Returns whether the heap is on the GPU.
bool choose_heap_and_transport(const std::string& heap, const std::string& transport) {
  support::override_setting("NVSHMEM_HEAP_KIND", heap);
  if (!transport.empty()) {
    const bool maps = transport == "mapped";
    support::override_setting("NVSHMEM_DISABLE_P2P", maps ? "0" : "1");
    support::override_setting("NVSHMEM_REMOTE_TRANSPORT", maps ? "none" : transport);
  }
  return heap == "device";
}

}  // namespace

std::string library_setting(const char* name) {
  std::pair<const char*, std::string> asked{name, ""};
  const auto read = [](void* context, const isomem_services* services) {
    auto& [wanted, value] = *static_cast<decltype(asked)*>(context);
    value = support::setting(*services, wanted).value_or("");
  };
  isomem_error left_to_init;
  isomem_runtime_with_services(read, &asked, &left_to_init);
  return asked.second;
}

void or_end_job(const std::function<void()>& body) {
  try {
    body();
  } catch (const SharedFailure&) {
    throw;
  } catch (const std::exception& error) {
    print_message(fmt::format("PE {}: {}", nvshmem_my_pe(), error.what()));
    nvshmem_global_exit(EXIT_FAILURE);
  }
}

InitGuard::InitGuard() {
  if (nvshmemx_init_attr(0, nullptr) != 0) throw InitFailure();
}

InitGuard::~InitGuard() { nvshmem_finalize(); }

Job::Job(GpuRunner* given_gpu, const std::string& heap, const std::string& transport,
         int given_peer)
    : gpu(given_gpu), has_device_heap(choose_heap_and_transport(heap, transport)) {
  me = nvshmem_my_pe();
  pes = nvshmem_n_pes();
  peer = given_peer != 0 ? given_peer : pes - 1;
  if (pes < 2) {
    throw std::invalid_argument(
        "this job has one PE, and two or more are needed; try shmem-run -n 2 shmem-bench");
  }
  if (peer >= pes) {
    throw std::invalid_argument(fmt::format("--peer {}: the job's last PE is {}", peer, pes - 1));
  }
  if (gpu != nullptr) {
    or_end_job([&] { gpu_name = gpu->select(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE)); });
  }
  exchange_ = static_cast<char*>(nvshmem_malloc(2 * kMaxBroadcastBytes));
  if (exchange_ == nullptr) throw InitFailure();

  peer_is_mapped = allreduce_max(me == kOrigin && nvshmem_ptr(exchange_, peer) != nullptr) != 0;
  const bool is_remote = nvshmem_ptr(exchange_, kOrigin) == nullptr;
  const int last_remote = static_cast<int>(allreduce_max(is_remote ? me : 0));
  remote_peer = peer_is_mapped && last_remote != 0 ? last_remote : peer;
  max_remote_pes = static_cast<int>(allreduce_max(pes - nvshmem_team_n_pes(NVSHMEM_TEAM_SHARED)));
  const std::string named = library_setting("NVSHMEM_REMOTE_TRANSPORT");
  route = !named.empty() ? named : "network";
  if (max_remote_pes < pes - 1) route = fmt::format("mapped+{}", route);
  if (max_remote_pes == 0) route = "mapped";
}

char* Job::allocate(size_t bytes) {
  void* const block = nvshmem_align(4096, bytes);
  if (block != nullptr) return static_cast<char*>(block);
  throw SharedFailure(
      fmt::format("the heap has no room for a buffer of {} bytes; choose smaller --sizes", bytes));
}

double Job::allreduce_max(double own) const {
  auto* const values = reinterpret_cast<double*>(exchange_);
  copy(values, &own, sizeof own);
  nvshmem_double_max_reduce(NVSHMEM_TEAM_WORLD, values + 1, values, 1);
  copy(&own, values + 1, sizeof own);
  return own;
}

void Job::barrier() const { nvshmem_barrier_all(); }

void Job::broadcast(void* data, size_t bytes, int root) const {
  copy(exchange_, data, bytes);
  nvshmem_broadcastmem(NVSHMEM_TEAM_WORLD, exchange_ + kMaxBroadcastBytes, exchange_, bytes, root);
  copy(data, exchange_ + kMaxBroadcastBytes, bytes);
}

std::string Job::first_problem(const std::string& own) const {
  const int finder = pes - static_cast<int>(allreduce_max(own.empty() ? 0 : pes - me));
  if (finder == pes) return "";
  char text[kMaxBroadcastBytes] = {};
  own.copy(text, sizeof text - 1);
  broadcast(text, sizeof text, finder);
  return text[0] != '\0' ? text : fmt::format("on PE {}", finder);  // The broadcast may be broken.
}

void Job::copy(void* to, const void* from, size_t bytes) const {
  if (has_device_heap) return gpu->copy(to, from, bytes);
  std::memcpy(to, from, bytes);
}

void Job::zero(void* address, size_t bytes) const {
  if (has_device_heap) return gpu->zero(address, bytes);
  std::memset(address, 0, bytes);
}

}  // namespace isomem::bench
