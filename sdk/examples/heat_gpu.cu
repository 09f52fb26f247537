// A 2-D heat solver whose kernels exchange the halos themselves. The host only queues work, and
// waits once in many steps to see the residual. heat.hpp describes the problem.
//
//   shmem-run -n 4 heat_gpu [SIDE]
#include <nvshmem.h>

#include <cstdint>
#include <utility>

#include "gpu.hpp"
#include "heat.hpp"

namespace {

constexpr int kThreads = 256;

// What the PEs share besides their grids.
struct Shared {
  uint64_t from_above;  // Signals: how many halos have arrived from that side.
  uint64_t from_below;
  double own_residual;
  double residual;
  int own_errors;
  int errors;
};

// One block relaxes one row. The blocks of the edge rows then send them to the neighbours' halos,
// while the other blocks are still computing.
__global__ void relax(heat::Strip strip, const double* from, double* to, Shared* shared,
                      bool measure) {
  const int row = blockIdx.x + 1;
  double residual = 0;
  for (int column = threadIdx.x + 1; column <= strip.side; column += blockDim.x) {
    const size_t cell = strip.at(row, column);
    to[cell] = strip.mean_of_neighbours(from, row, column);
    residual = fmax(residual, fabs(to[cell] - from[cell]));
  }
  if (measure) {  // Doubles that are not negative have the same order as their bits.
    atomicMax(reinterpret_cast<long long*>(&shared->own_residual), __double_as_longlong(residual));
  }

  // All threads of the block make a _block call together, and share the copying. The signal
  // arrives after the row.
  __syncthreads();
  const double* edge = to + strip.at(row, 1);
  if (row == 1 && strip.above >= 0) {
    nvshmemx_double_put_signal_block(to + strip.at(strip.rows_above + 1, 1), edge, strip.side,
                                     &shared->from_below, 1, NVSHMEM_SIGNAL_ADD, strip.above);
  }
  if (row == strip.rows && strip.below >= 0) {
    nvshmemx_double_put_signal_block(to + strip.at(0, 1), edge, strip.side, &shared->from_above, 1,
                                     NVSHMEM_SIGNAL_ADD, strip.below);
  }
}

// No barrier is needed between steps. A neighbour overwrites a halo only after it has received the
// row that was computed from that halo.
__global__ void await_halos(heat::Strip strip, Shared* shared, uint64_t steps) {
  nvshmem_quiet();  // Completes this step's puts, so that the next step's cannot overtake them.
  if (strip.above >= 0) nvshmem_signal_wait_until(&shared->from_above, NVSHMEM_CMP_GE, steps);
  if (strip.below >= 0) nvshmem_signal_wait_until(&shared->from_below, NVSHMEM_CMP_GE, steps);
}

template <class T>
void copy(T* to, const T* from, size_t count, cudaStream_t stream) {
  CUDA_CHECK(cudaMemcpyAsync(to, from, count * sizeof(T), cudaMemcpyDefault, stream));
  CUDA_CHECK(cudaStreamSynchronize(stream));
}

int solve(int side, cudaStream_t stream) {
  const heat::Strip strip(side, nvshmem_my_pe(), nvshmem_n_pes());
  auto* now = static_cast<double*>(nvshmem_malloc(strip.cells * sizeof(double)));
  auto* next = static_cast<double*>(nvshmem_malloc(strip.cells * sizeof(double)));
  auto* shared = static_cast<Shared*>(nvshmem_calloc(1, sizeof(Shared)));
  if (now == nullptr || next == nullptr || shared == nullptr) return 1;

  std::vector<double> grid = strip.first_grid();
  copy(now, grid.data(), strip.cells, stream);
  copy(next, grid.data(), strip.cells, stream);
  nvshmemx_barrier_all_on_stream(stream);  // No halo may arrive before the grids are filled.

  heat::Progress progress;
  while (!progress.done()) {
    CUDA_CHECK(cudaMemsetAsync(&shared->own_residual, 0, sizeof(double), stream));
    for (int step = 1; step <= heat::kStepsPerCheck; ++step) {
      relax<<<strip.rows, kThreads, 0, stream>>>(strip, now, next, shared,
                                                 step == heat::kStepsPerCheck);
      await_halos<<<1, 1, 0, stream>>>(strip, shared, ++progress.steps);
      std::swap(now, next);
    }
    CUDA_CHECK(cudaGetLastError());
    // Every PE gets the same residual, so all stop together.
    nvshmemx_double_max_reduce_on_stream(NVSHMEM_TEAM_WORLD, &shared->residual,
                                         &shared->own_residual, 1, stream);
    copy(&progress.residual, &shared->residual, 1, stream);
  }

  copy(grid.data(), now, strip.cells, stream);
  int errors = heat::count_errors(strip, grid.data(), progress);
  copy(&shared->own_errors, &errors, 1, stream);
  nvshmemx_int_sum_reduce_on_stream(NVSHMEM_TEAM_WORLD, &shared->errors, &shared->own_errors, 1,
                                    stream);
  copy(&errors, &shared->errors, 1, stream);
  if (nvshmem_my_pe() == 0) heat::print_result(side, nvshmem_n_pes(), progress, errors);

  nvshmem_free(shared);
  nvshmem_free(next);
  nvshmem_free(now);
  return errors == 0 ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  const int gpus = count_gpus_or_skip();
  nvshmem_init();
  CUDA_CHECK(cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % gpus));
  cudaStream_t stream;
  CUDA_CHECK(cudaStreamCreate(&stream));

  const int side = heat::parse_side(argc, argv, nvshmem_n_pes());
  const int status = side > 0 ? solve(side, stream) : 2;

  CUDA_CHECK(cudaStreamDestroy(stream));
  nvshmem_finalize();
  return status;
}
