// A job whose PEs are threads, each with a software NIC. CPU threads stand in for kernels and run
// the same code. The proxy is a fake that defers each request for as long as it may.
#pragma once

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <isomem/core/ibgda/ibgda.hpp>
#include <isomem/core/rma/route.hpp>
#include <isomem/testing/thread_job.hpp>

#include "ibgda.hpp"
#include "soft_nic/controls.hpp"

namespace ibgda_test {

using namespace isomem;
using soft_nic::controls;

inline constexpr size_t kHeapBytes = 64 << 10;
inline constexpr uint8_t kOrdered = ISOMEM_REQUEST_ORDERED;

struct Options {
  int pes = 2;
  std::string handler = "auto";
  std::string depth = "64";
  std::string qps_per_pe = "2";
  bool is_eager = true;
  int nics = 1;
  std::string link_timeout = "30";
  std::map<std::string, std::string> other_settings;
  bool has_gpu = true;
  bool doorbell_maps = true;
  int pe_without_code = -1;  // This PE's kernels were compiled without IBGDA.
  std::function<void(int pe)> before_start = [](int) {};
};

std::map<std::string, std::string> settings_of(const Options& options);

class Job;

class Pe {
 public:
  Pe(Job& owner, const isomem_job& job_of_pe, const Options& options);

  // The heap has regions of unequal sizes, and then this many unregistered bytes.
  static constexpr size_t kUnregisteredBytes = 4096;
  void attach(const isomem_region& region);
  void attach_heap();
  std::vector<isomem_region> regions();

  template <class T = char>
  T* at(size_t offset) {
    return reinterpret_cast<T*>(reinterpret_cast<char*>(heap_.data()) + offset);
  }

  // These run as a kernel's thread would, or as host calls in a job with no GPU.
  uint64_t submit(const isomem_request& request, uint8_t argument = ISOMEM_ARGUMENT_DEST);
  void put(size_t to, const void* from, size_t bytes, int pe, uint8_t flags = 0);
  void get(void* to, size_t from, size_t bytes, int pe, uint8_t flags = 0);
  void put_word(size_t to, uint64_t value, int pe, uint8_t flags = 0);
  isomem_request atomic(uint8_t operation, uint8_t width, size_t offset, uint64_t operand,
                        uint64_t compare, int pe, uint8_t flags = ISOMEM_REQUEST_BLOCKING);
  void quiet(int pe = ISOMEM_ALL_PES, uint32_t queue = ISOMEM_ALL_QUEUES) {
    submit(core::ordering_request(ISOMEM_REQUEST_QUIET, pe, queue));
  }

  // Of the kernels, or of the host in a job with no GPU. Null until it is connected.
  isomem_ibgda_qp* qp(uint32_t row, int pe) const {
    return core::load_published(
        &(kernel_state.ibgda ? kernel_state : host_state).ibgda->rows[row].qps[pe]);
  }

  // Clears the abort word, which a failure sets.
  void resume() { core::store_release(&report_queue_.abort, uint64_t{0}); }

  const int rank;
  const int next;
  const isomem_group& world;
  std::atomic<int> proxied = 0;     // Counts requests to the proxy, other than quiets.
  std::atomic<uint64_t> steps = 0;  // Counts the steps of `submit` that did not have to wait.
  std::atomic<size_t> gpu_bytes = 0;
  std::atomic<size_t> pinned_bytes = 0;
  // While a test holds it, the calls that are CUDA's in a real job wait.
  std::mutex cuda;
  isomem_state host_state{};
  isomem_state kernel_state{};

 private:
  uint64_t proxy(const isomem_request& request);

  Job& job_;
  std::vector<uint64_t> heap_ = std::vector<uint64_t>(kHeapBytes / 8);
  std::mutex mutex_;
  std::vector<isomem_request> deferred_;
  ibgda::StateMemory gpu_memory_;
  isomem_report_queue report_queue_{};
  isomem_host_hooks hooks_{};

 public:
  std::unique_ptr<ibgda::Ibgda> ibgda;
};

class Job {
 public:
  explicit Job(Options options = {});
  ~Job();

  // Runs `body` on every PE, whether or not IBGDA started.
  void run_any(const std::function<void(Pe&)>& body);
  // Attaches every heap, and runs `body` on PE 0.
  void run(const std::function<void(Pe&)>& body);

  Pe& pe(int rank) { return *pes_[rank]; }
  void barrier() { threads_.barrier(); }
  std::string log() { return threads_.log(); }
  // What the PEs' own threads have reported so far.
  std::vector<std::string> failures();
  void add_failure(const char* message);

  std::mutex mutex;

 private:
  std::vector<std::string> failures_;
  Options options_;
  isomem::testing::ThreadJob threads_;
  std::vector<Pe*> pes_;
};

void in_parallel(int threads, const std::function<void(int)>& body);
void await(const std::function<bool()>& condition);

}  // namespace ibgda_test
