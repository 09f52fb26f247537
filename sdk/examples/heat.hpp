// The problem that heat_cpu and heat_gpu solve, and the one-PE answer that they must match.
//
// A square plate has a hot top edge and cold other edges. Jacobi's method replaces each cell by the
// mean of its four neighbours, again and again, until the plate hardly changes. Each PE owns a
// strip of rows, and keeps a copy of the row above it and the row below it: its halos.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

#ifdef __CUDACC__
#define HEAT_SHARED __host__ __device__
#else
#define HEAT_SHARED
#endif

namespace heat {

constexpr int kStepsPerCheck = 50;  // Even, so that a check finds the answer in the first grid.
constexpr int kMaxSteps = 5000;
constexpr double kTolerance = 0.02;  // For the residual: the most that any cell changed in a step.

// One PE's rows of a plate of side * side cells. Its grid has a border of one cell all round.
struct Strip {
  Strip(int side, int pe, int pes)
      : side(side),
        first_row(side * pe / pes),
        rows(side * (pe + 1) / pes - first_row),
        above(pe - 1),
        below(pe + 1 < pes ? pe + 1 : -1),
        rows_above(first_row - side * (pe - 1) / pes),
        // Symmetric allocations are the same size on all PEs, so each has room for the most rows.
        cells(at((side + pes - 1) / pes + 2, 0)) {}

  // Rows 1 to `rows` and columns 1 to `side` are this PE's own.
  HEAT_SHARED size_t at(int row, int column) const {
    return static_cast<size_t>(row) * (side + 2) + column;
  }

  HEAT_SHARED double mean_of_neighbours(const double* grid, int row, int column) const {
    return (grid[at(row - 1, column)] + grid[at(row + 1, column)] + grid[at(row, column - 1)] +
            grid[at(row, column + 1)]) /
           4;
  }

  // At first the plate grows warmer towards the bottom.
  std::vector<double> first_grid() const {
    std::vector<double> grid(cells);
    for (int row = 0; row <= rows + 1 && first_row + row <= side; ++row) {
      for (int column = 1; column <= side; ++column) {
        grid[at(row, column)] = first_row + row == 0 ? 100 : 50.0 * (first_row + row) / side;
      }
    }
    return grid;
  }

  int side;
  int first_row;
  int rows;
  int above;  // The neighbouring PEs, or -1 at the plate's edge.
  int below;
  int rows_above;
  size_t cells;
};

// One step on the CPU. Gives the residual of this strip.
inline double relax(const Strip& strip, const double* from, double* to) {
  double residual = 0;
  for (int row = 1; row <= strip.rows; ++row) {
    for (int column = 1; column <= strip.side; ++column) {
      const size_t cell = strip.at(row, column);
      to[cell] = strip.mean_of_neighbours(from, row, column);
      residual = std::max(residual, std::abs(to[cell] - from[cell]));
    }
  }
  return residual;
}

struct Progress {
  int steps = 0;
  double residual = INFINITY;

  bool done() const { return residual < kTolerance || steps >= kMaxSteps; }
};

// Solves the whole plate with no communication, and counts the cells of `strip` that differ. The
// arithmetic is the same, so the two must agree to the last bit.
inline int count_errors(const Strip& strip, const double* grid, const Progress& progress) {
  const Strip plate(strip.side, 0, 1);
  std::vector<double> now = plate.first_grid();
  std::vector<double> next = now;
  Progress alone;
  while (!alone.done()) {
    for (int step = 0; step < kStepsPerCheck; ++step, ++alone.steps, now.swap(next)) {
      alone.residual = relax(plate, now.data(), next.data());
    }
  }
  int errors = alone.steps != progress.steps || alone.residual != progress.residual;
  for (size_t cell = strip.at(1, 0); cell < strip.at(strip.rows + 1, 0); ++cell) {
    errors += grid[cell] != now[plate.at(strip.first_row, 0) + cell];
  }
  return errors;
}

// The plate's side from the command line, or 0 after saying what is wrong with it.
inline int parse_side(int argc, char** argv, int pes) {
  constexpr long kLongestSide = 16384;
  char* end = nullptr;
  const long side = argc > 1 ? std::strtol(argv[1], &end, 10) : std::max(pes, 126);
  if (argc <= 2 && (argc < 2 || *end == '\0') && side >= pes && side <= kLongestSide) {
    return static_cast<int>(side);
  }
  std::fprintf(stderr, "usage: %s [SIDE], where SIDE is from %d (a row for each PE) to %ld\n",
               argv[0], pes, kLongestSide);
  return 0;
}

inline void print_result(int side, int pes, const Progress& progress, int errors) {
  std::printf("%d x %d plate on %d PEs: residual %.6f after %d steps, %s\n", side, side, pes,
              progress.residual, progress.steps,
              errors == 0 ? "equal to the one-PE result" : "WRONG: not the one-PE result");
}

}  // namespace heat
