// Host calls beside kernels that wait, and waits for a PE that has died.
#include <csignal>
#include <thread>

#include "job.cuh"

namespace isomem::faults {
namespace {

__global__ void count_launch(unsigned long long* launches) { atomicAdd(launches, 1); }

__global__ void meet_every_block(uint64_t* arrivals, uint64_t total) {
  if (threadIdx.x == 0) {
    for (int pe = 0; pe < nvshmem_n_pes(); ++pe) {
      nvshmemx_signal_op(arrivals, 1, NVSHMEM_SIGNAL_ADD, pe);
    }
    nvshmem_signal_wait_until(arrivals, NVSHMEM_CMP_GE, total);
  }
  __syncthreads();
}

__global__ void pause_for_a_while() {
  for (int naps = 0; naps < 50; ++naps) __nanosleep(1000000);
}

void launches_of_several_threads() {
  constexpr uint64_t kThreads = 3;
  constexpr uint64_t kEach = 500;
  uint64_t* launches = symmetric_words(1);
  void* arguments[] = {static_cast<void*>(&launches)};
  std::vector<std::thread> threads(kThreads);
  for (std::thread& thread : threads) {
    thread = std::thread([&, stream = new_stream()] {
      for (uint64_t launch = 0; launch < kEach; ++launch) {
        REQUIRE(nvshmemx_collective_launch(reinterpret_cast<void*>(count_launch), 1, 1, arguments,
                                           0, stream) == 0);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  REQUIRE_CUDA(cudaDeviceSynchronize());
  REQUIRE(word_at(launches) == kThreads * kEach);
}

void destroy_waits_for_the_team_alone() {
  uint64_t* const signal = symmetric_words(1);
  uint64_t* const words = symmetric_words(2, 1);
  nvshmem_team_t team = NVSHMEM_TEAM_INVALID;
  REQUIRE(nvshmem_team_split_strided(kWorld, 0, 1, nvshmem_n_pes(), nullptr, 0, &team) == 0);
  cudaStream_t stream = new_stream();
  pause_for_a_while<<<1, 1, 0, stream>>>();
  REQUIRE(nvshmemx_uint64_sum_reduce_on_stream(team, words, words + 1, 1, stream) == 0);
  nvshmemx_signal_wait_until_on_stream(signal, NVSHMEM_CMP_GE, 1, stream);
  nvshmem_team_destroy(team);
  REQUIRE(word_at(words) == static_cast<uint64_t>(nvshmem_n_pes()));
  nvshmem_uint64_p(signal, 1, next_pe());
  nvshmem_quiet();
}

// Each stream holds a hardware queue, since it has work behind its wait.
void host_put_beside_waiting_streams() {
  uint64_t* const words = symmetric_words(2);
  for (int streams = 0; streams < 6; ++streams) {
    cudaStream_t stream = new_stream();
    nvshmemx_signal_wait_until_on_stream(words, NVSHMEM_CMP_GE, 1, stream);
    count_launch<<<1, 1, 0, stream>>>(reinterpret_cast<unsigned long long*>(words + 1));
  }
  nvshmem_barrier_all();
  nvshmem_uint64_p(words, 1, next_pe());
  nvshmem_quiet();
  REQUIRE_CUDA(cudaDeviceSynchronize());
  REQUIRE(word_at(words + 1) == 6);
}

// A grid of half of what fits in a PE's MPS share must run, and a larger one must be refused.
void accepted_grids_are_resident() {
  uint64_t* arrivals = symmetric_words(1);
  uint64_t total = 0;
  void* arguments[] = {static_cast<void*>(&arrivals), &total};
  int multiprocessors = 0;
  REQUIRE_CUDA(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
  for (const int threads : {64, 256, 1024}) {
    const auto launch = [&](int blocks) {
      return nvshmemx_collective_launch(reinterpret_cast<void*>(meet_every_block), blocks, threads,
                                        arguments, 0, nullptr);
    };
    int each = 0;
    REQUIRE_CUDA(
        cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, meet_every_block, threads, 0));
    const int half = (each * multiprocessors + 1) / 2;
    REQUIRE(launch(half + 1) != 0);
    for (int round = 0; round < 20; ++round) {
      total += static_cast<uint64_t>(half) * nvshmem_n_pes();
      REQUIRE(launch(half) == 0);
    }
  }
}

SCENARIO(beside_waits) {
  run_cases({{"launches of several threads", launches_of_several_threads},
             {"destroy waits for the team alone", destroy_waits_for_the_team_alone},
             {"a host put beside waiting streams", host_put_beside_waiting_streams},
             {"accepted grids are resident", accepted_grids_are_resident}});
}

SCENARIO(grids) { run_cases({{"accepted grids are resident", accepted_grids_are_resident}}); }

// args: when the handler is installed (never, before or after the call), and how the host waits.
SCENARIO(barrier_loses_a_pe) {
  const auto install_if = [&](const char* when) {
    if (args.at(0) != when) return;
    isomem_set_error_handler([](void*, const char*, int, const char*) {}, nullptr);
  };
  install_if("before");
  start_on_gpu();
  const uint64_t* const word = symmetric_words(1);
  for (int round = 0; round < 3; ++round) nvshmemx_barrier_all_on_stream(nullptr);
  REQUIRE_CUDA(cudaDeviceSynchronize());
  if (is_faulty_pe()) {
    usleep(300000);
    print_line("going");
    raise(SIGKILL);
  }
  nvshmemx_barrier_all_on_stream(nullptr);
  install_if("after");
  uint64_t value = 0;
  REQUIRE((args.at(1) == "copy" ? cudaMemcpy(&value, word, sizeof value, cudaMemcpyDefault)
                                : cudaStreamSynchronize(nullptr)) != cudaSuccess);
  print_line("the barrier failed");
  _exit(1);
}

// The program is valid, but CUDA loads its second kernel lazily and so waits for the first.
SCENARIO(loads_behind_a_wait) {
  start_on_gpu();
  uint64_t* const word = symmetric_words(1);
  nvshmemx_signal_wait_until_on_stream(word, NVSHMEM_CMP_GE, 1, new_stream());
  meet_every_block<<<1, 1, 0, new_stream()>>>(word, 1);
  REQUIRE(cudaDeviceSynchronize() != cudaSuccess);
  pause();
}

SCENARIO(probe) { _exit(cudaFree(nullptr) == cudaSuccess ? 0 : 1); }

}  // namespace
}  // namespace isomem::faults

int main(int argc, char** argv) { return isomem::faults::run_scenario(argc, argv); }
