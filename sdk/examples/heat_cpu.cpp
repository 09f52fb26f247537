// A 2-D heat solver on the host, with no GPU. heat.hpp describes the problem.
//
//   shmem-run -n 4 heat_cpu [SIDE]
#include <nvshmem.h>

#include <cstdint>
#include <utility>

#include "heat.hpp"

namespace {

// What the PEs share besides their grids.
struct Shared {
  uint64_t from_above;  // Signals: the number of the last step whose halo has arrived.
  uint64_t from_below;
  double residual;
  int errors;
};

// Sends this strip's edge rows to its neighbours' halos, and waits for theirs.
//
// No barrier is needed. A signal arrives after its row. And a neighbour can get only one step
// ahead, since it waits for this PE in turn, so it writes to the grid that this PE is not reading.
void exchange_halos(const heat::Strip& strip, double* grid, Shared* shared, uint64_t step) {
  if (strip.above >= 0) {
    nvshmem_double_put_signal(grid + strip.at(strip.rows_above + 1, 1), grid + strip.at(1, 1),
                              strip.side, &shared->from_below, step, NVSHMEM_SIGNAL_SET,
                              strip.above);
  }
  if (strip.below >= 0) {
    nvshmem_double_put_signal(grid + strip.at(0, 1), grid + strip.at(strip.rows, 1), strip.side,
                              &shared->from_above, step, NVSHMEM_SIGNAL_SET, strip.below);
  }
  nvshmem_fence();  // Keeps this step's signals ahead of the next one's.
  if (strip.above >= 0) nvshmem_signal_wait_until(&shared->from_above, NVSHMEM_CMP_GE, step);
  if (strip.below >= 0) nvshmem_signal_wait_until(&shared->from_below, NVSHMEM_CMP_GE, step);
}

int solve(int side) {
  const heat::Strip strip(side, nvshmem_my_pe(), nvshmem_n_pes());
  auto* now = static_cast<double*>(nvshmem_malloc(strip.cells * sizeof(double)));
  auto* next = static_cast<double*>(nvshmem_malloc(strip.cells * sizeof(double)));
  auto* shared = static_cast<Shared*>(nvshmem_calloc(1, sizeof(Shared)));
  if (now == nullptr || next == nullptr || shared == nullptr) return 1;

  // With no GPU the symmetric heap is ordinary memory.
  const std::vector<double> first = strip.first_grid();
  std::copy(first.begin(), first.end(), now);
  std::copy(first.begin(), first.end(), next);
  nvshmem_barrier_all();  // No halo may arrive before the grids are filled.

  heat::Progress progress;
  while (!progress.done()) {
    for (int step = 0; step < heat::kStepsPerCheck; ++step) {
      shared->residual = heat::relax(strip, now, next);
      exchange_halos(strip, next, shared, ++progress.steps);
      std::swap(now, next);
    }
    // Every PE gets the same residual, so all stop together.
    nvshmem_double_max_reduce(NVSHMEM_TEAM_WORLD, &shared->residual, &shared->residual, 1);
    progress.residual = shared->residual;
  }

  shared->errors = heat::count_errors(strip, now, progress);
  nvshmem_int_sum_reduce(NVSHMEM_TEAM_WORLD, &shared->errors, &shared->errors, 1);
  const int errors = shared->errors;
  if (nvshmem_my_pe() == 0) heat::print_result(side, nvshmem_n_pes(), progress, errors);

  nvshmem_free(shared);
  nvshmem_free(next);
  nvshmem_free(now);
  return errors == 0 ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  nvshmem_init();
  const int side = heat::parse_side(argc, argv, nvshmem_n_pes());
  const int status = side > 0 ? solve(side) : 2;
  nvshmem_finalize();
  return status;
}
