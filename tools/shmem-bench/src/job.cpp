#include "job.hpp"

#include <isomem/component/inventory.h>
#include <nvshmem.h>

#include <cstdlib>
#include <cstring>
#include <isomem/support/configuration.hpp>
#include <isomem/support/services.hpp>

#include "print.hpp"

namespace isomem::bench {
namespace {

// Settings are read at init, so this comes before it.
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
    say("PE " + std::to_string(nvshmem_my_pe()) + ": " + error.what());
    nvshmem_global_exit(EXIT_FAILURE);
  }
}

Membership::Membership() {
  if (nvshmemx_init_attr(0, nullptr) != 0) throw InitFailure();
}

Membership::~Membership() { nvshmem_finalize(); }

Job::Job(Gpu* given_gpu, const std::string& heap, const std::string& transport, int given_peer)
    : gpu(given_gpu), has_device_heap(choose_heap_and_transport(heap, transport)) {
  me = nvshmem_my_pe();
  pes = nvshmem_n_pes();
  peer = given_peer != 0 ? given_peer : pes - 1;
  if (pes < 2) {
    throw std::invalid_argument(
        "this job has one PE, and two or more are needed; try shmem-run -n 2 shmem-bench");
  }
  if (peer >= pes) {
    throw std::invalid_argument("--peer " + std::to_string(peer) + ": the job's last PE is " +
                                std::to_string(pes - 1));
  }
  if (gpu != nullptr) {
    or_end_job([&] { gpu_name = gpu->select(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE)); });
  }
  exchange_ = static_cast<char*>(nvshmem_malloc(2 * kMaxShared));
  if (exchange_ == nullptr) throw InitFailure();

  peer_is_mapped = greatest(me == kOrigin && nvshmem_ptr(exchange_, peer) != nullptr) != 0;
  const bool is_far = nvshmem_ptr(exchange_, kOrigin) == nullptr;
  const int last_far = static_cast<int>(greatest(is_far ? me : 0));
  far_peer = peer_is_mapped && last_far != 0 ? last_far : peer;
  most_unmapped = static_cast<int>(greatest(pes - nvshmem_team_n_pes(NVSHMEM_TEAM_SHARED)));
  const std::string named = library_setting("NVSHMEM_REMOTE_TRANSPORT");
  route = !named.empty() ? named : "network";
  if (most_unmapped < pes - 1) route = "mapped+" + route;
  if (most_unmapped == 0) route = "mapped";
}

char* Job::allocate(size_t bytes) {
  void* const block = nvshmem_align(4096, bytes);
  if (block != nullptr) return static_cast<char*>(block);
  throw SharedFailure("the heap has no room for a buffer of " + std::to_string(bytes) +
                      " bytes; choose smaller --sizes");
}

double Job::greatest(double own) const {
  auto* const values = reinterpret_cast<double*>(exchange_);
  copy(values, &own, sizeof own);
  nvshmem_double_max_reduce(NVSHMEM_TEAM_WORLD, values + 1, values, 1);
  copy(&own, values + 1, sizeof own);
  return own;
}

void Job::barrier() const { nvshmem_barrier_all(); }

void Job::share(void* data, size_t bytes, int root) const {
  copy(exchange_, data, bytes);
  nvshmem_broadcastmem(NVSHMEM_TEAM_WORLD, exchange_ + kMaxShared, exchange_, bytes, root);
  copy(data, exchange_ + kMaxShared, bytes);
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
