// Times batches with Google Benchmark, in such a way that all PEs make the same calls.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "job.hpp"

namespace isomem::bench {

struct Timing {
  std::vector<double> samples;  // For each batch, the mean seconds of one iteration.
  uint64_t iterations = 0;      // In the last batch.

  double median() const;
  double fastest() const;
};

// Runs the iterations, and returns the seconds that they took on this PE.
using Batch = std::function<double(uint64_t iterations)>;

// Collective. Google Benchmark chooses the length of each batch from earlier times. Every PE gives
// it the slowest PE's time, so it chooses the same lengths on all of them.
Timing time_batches(const Job& job, const Batch& batch, double min_seconds, int repetitions);

double seconds_of(const std::function<void()>& body);

}  // namespace isomem::bench
