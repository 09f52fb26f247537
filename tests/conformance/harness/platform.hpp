// All that differs between the host program and the GPU program.
#pragma once

#include <string>
#include <vector>

#include "harness/function.hpp"

namespace conformance {

constexpr int kLanes = 4;
constexpr int kNullStreamLane = kLanes - 1;
constexpr int kNoGraph = -1;

struct Setting {
  Shape block;
  Crowd crowd;
  // Lanes run at once: as streams in the GPU program, as threads in the host program.
  int lane = 0;
  // A run of steps with one number is captured as a CUDA graph. A later one replays that graph.
  int graph = kNoGraph;
};

struct Task {
  const Function* function;  // Null for a copy or a delay.
  Step step;
  Setting setting;
};

namespace platform {

// Initialises the library, or says why this machine cannot run the program.
std::string start();

bool has_gpu();

// Where a stem is in several tables, tests in depth use the first.
std::vector<Table> tables();

// Memory outside the heap that every form can address.
void* allocate(size_t bytes);
void release(void* memory);

// Between any two kinds of memory; done on return.
void copy(void* to, const void* from, size_t bytes);

// Takes the steps of each lane in order, and fills in their results.
void execute(std::vector<Task>& tasks);

}  // namespace platform
}  // namespace conformance
