// Times Isomem's host heap beside MPI, in turns, in one job of two processes. Fails under the bars.
#include <mpi.h>

#include <algorithm>
#include <cmath>
#include <isomem/isomem.hpp>
#include <vector>

namespace {

constexpr double kMinEach = 1.2;
constexpr double kMinCollectiveMean = 2;
constexpr int kTurns = 21;

int failures = 0;

void require(bool holds, const char* fault) {
  if (holds) return;
  printf("FAILED: %s\n", fault);
  ++failures;
}

// One call's time on the slower process.
template <class Work>
double nanoseconds_each(int calls, Work work) {
  MPI_Barrier(MPI_COMM_WORLD);
  work();
  const double start = MPI_Wtime();
  for (int call = 0; call < calls; ++call) work();
  double taken = (MPI_Wtime() - start) / calls * 1e9;
  MPI_Allreduce(MPI_IN_PLACE, &taken, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return taken;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// How many times faster the first is: the median of the ratios of neighbouring turns, since a
// shared machine changes speed.
template <class Ours, class Theirs>
double compare(const char* name, int calls, Ours ours, Theirs theirs) {
  std::vector<double> our_times;
  std::vector<double> their_times;
  std::vector<double> ratios;
  for (int turn = 0; turn < kTurns; ++turn) {
    our_times.push_back(nanoseconds_each(calls, ours));
    their_times.push_back(nanoseconds_each(calls, theirs));
    ratios.push_back(their_times.back() / our_times.back());
  }
  const double ratio = median(ratios);
  if (nvshmem_my_pe() == 0) {
    printf("%-28s %12.1f %12.1f %7.2fx\n", name, median(our_times), median(their_times), ratio);
    require(ratio >= kMinEach, "that row is under 1.2x");
  }
  return ratio;
}

// MPI gets private buffers, as its programs have.
double compare_allreduce(const char* name, size_t bytes, int calls) {
  const size_t count = bytes / sizeof(float);
  isomem::SymmetricArray<float> source(count);
  auto dest = isomem::SymmetricArray<float>::zeroed(count);
  for (size_t at = 0; at < count; ++at) source[at] = float(at % 1000 + nvshmem_my_pe());
  const std::vector<float> mpi_source(source.begin(), source.end());
  std::vector<float> mpi_dest(count);
  const double ratio = compare(
      name, calls,
      [&] { nvshmem_float_sum_reduce(NVSHMEM_TEAM_WORLD, dest.data(), source.data(), count); },
      [&] {
        MPI_Allreduce(mpi_source.data(), mpi_dest.data(), static_cast<int>(count), MPI_FLOAT,
                      MPI_SUM, MPI_COMM_WORLD);
      });
  require(std::ranges::equal(dest, mpi_dest), "the sums differ");
  return ratio;
}

void compare_collectives() {
  double product =
      compare("barrier", 2000, nvshmem_barrier_all, [] { MPI_Barrier(MPI_COMM_WORLD); });
  product *= compare_allreduce("float allreduce, 8 B", 8, 2000);
  product *= compare_allreduce("float allreduce, 64 KiB", 64 << 10, 100);
  product *= compare_allreduce("float allreduce, 16 MiB", 16 << 20, 2);
  if (nvshmem_my_pe() != 0) return;
  const double mean = std::pow(product, 0.25);
  printf("%-54s %7.2fx\n", "geometric mean of those", mean);
  require(mean >= kMinCollectiveMean, "the mean is under 2x");
}

// It has no bar, and shows that the program's own operator is vectorised too.
void compare_own_operator() {
  auto numbers = isomem::SymmetricArray<float>::zeroed(16 << 10);
  const auto reduce_by = [&](auto op) {
    return nanoseconds_each(100, [&] {
      isomem::reduce(isomem::on_host, NVSHMEM_TEAM_WORLD, numbers.data(), numbers.data(),
                     numbers.size(), op);
    });
  };
  std::vector<double> ratios(kTurns);
  for (double& ratio : ratios) {
    ratio = reduce_by([](float a, float b) { return a + b; }) / reduce_by(isomem::sum);
  }
  if (nvshmem_my_pe() != 0) return;
  printf("At 64 KiB, a lambda takes %.2f times as long as the built-in sum.\n", median(ratios));
}

// Each process works on the other's word.
void compare_words() {
  constexpr int kCalls = 20000;
  const int peer = 1 - nvshmem_my_pe();
  const int64_t one = 1;
  auto word = isomem::SymmetricArray<int64_t>::zeroed(1);
  int64_t* mpi_word = nullptr;
  MPI_Win window;
  MPI_Win_allocate(256, 1, MPI_INFO_NULL, MPI_COMM_WORLD, static_cast<void*>(&mpi_word), &window);
  MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
  compare(
      "8-byte put and completion", kCalls,
      [&] {
        nvshmem_int64_put(word.data(), &one, 1, peer);
        nvshmem_quiet();
      },
      [&] {
        MPI_Put(&one, 1, MPI_INT64_T, peer, 0, 1, MPI_INT64_T, window);
        MPI_Win_flush(peer, window);
      });
  int64_t fetched = 0;
  int64_t mpi_fetched = 0;
  compare(
      "fetch-add", kCalls, [&] { fetched = nvshmem_int64_atomic_fetch_add(word.data(), 1, peer); },
      [&] {
        MPI_Fetch_and_op(&one, &mpi_fetched, MPI_INT64_T, peer, 0, MPI_SUM, window);
        MPI_Win_flush(peer, window);
      });
  require(fetched == kTurns * (kCalls + 1) && mpi_fetched == fetched, "a count is wrong");
  MPI_Win_unlock_all(window);
  MPI_Win_free(&window);
}

}  // namespace

int main(int argc, char** argv) try {
  MPI_Init(&argc, &argv);
  MPI_Comm world = MPI_COMM_WORLD;
  nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
  attributes.mpi_comm = &world;
  if (nvshmemx_init_attr(NVSHMEMX_INIT_WITH_MPI_COMM, &attributes) != 0) return 1;
  require(nvshmem_n_pes() == 2, "start two processes: mpirun -n 2 --mca osc sm host-speed");
  if (failures == 0) {
    if (nvshmem_my_pe() == 0) printf("%-28s %12s %12s\n", "nanoseconds", "Isomem", "MPI");
    compare_collectives();
    compare_words();
    compare_own_operator();
  }
  nvshmem_finalize();
  MPI_Finalize();
  return failures == 0 ? 0 : 1;
} catch (const std::exception& error) {
  printf("FAILED: %s\n", error.what());
  return 1;
}
