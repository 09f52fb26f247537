#include "measure/timer.hpp"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>

namespace isomem::bench {
namespace {

struct Collector final : benchmark::BenchmarkReporter {
  bool ReportContext(const Context&) override { return true; }
  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type != Run::RT_Iteration) continue;
      timing.iterations = run.iterations;
      timing.samples.push_back(run.real_accumulated_time / static_cast<double>(run.iterations));
    }
  }

  Timing timing;
};

// Google Benchmark takes its defaults from BENCHMARK_ variables, which could differ between PEs,
// skip the runs, or make it exit. These flags override them. An older release ignores unknown ones.
bool start_google_benchmark() {
  static std::string words[] = {"shmem-bench",
                                "--benchmark_filter=.",
                                "--benchmark_list_tests=false",
                                "--benchmark_out=",
                                "--benchmark_format=console",
                                "--benchmark_out_format=json",
                                "--benchmark_color=false",
                                "--benchmark_time_unit=ns",
                                "--benchmark_min_warmup_time=0",
                                "--benchmark_perf_counters=",
                                "--benchmark_dry_run=false"};
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  int count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data());
  return true;
}

}  // namespace

double Timing::median() const {
  std::vector<double> sorted = samples;
  std::ranges::sort(sorted);
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

double Timing::fastest() const { return std::ranges::min(samples); }

Timing time_batches(const Job& job, const Batch& batch, double min_seconds, int repetitions) {
  [[maybe_unused]] static const bool started = start_google_benchmark();
  const auto slowest = [&](uint64_t iterations) {
    job.barrier();
    const double seconds = batch(iterations);
    job.barrier();  // Idle PEs wait on the CPU, and leave a shared GPU to those being timed.
    return job.allreduce_max(seconds);
  };
  const auto run = [&](benchmark::State& state) {
    while (state.KeepRunningBatch(state.max_iterations))
      state.SetIterationTime(slowest(state.max_iterations));
  };
  slowest(1);  // Warm up: the first call may load a kernel or open a connection.
  benchmark::ClearRegisteredBenchmarks();
  benchmark::RegisterBenchmark("batch", run)
      ->UseManualTime()
      ->MinTime(min_seconds)
      ->Repetitions(repetitions)
      ->ReportAggregatesOnly(false);
  Collector collector;
  benchmark::RunSpecifiedBenchmarks(&collector);
  if (collector.timing.samples.empty()) throw std::runtime_error("Google Benchmark ran nothing");
  return collector.timing;
}

double seconds_of(const std::function<void()>& body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace isomem::bench
