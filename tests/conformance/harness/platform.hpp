// All that differs between the host program and the GPU program.
#pragma once

#include <string>
#include <vector>

#include "harness/function.hpp"

namespace conformance {

constexpr int kStreams = 4;
constexpr int kNullStream = kStreams - 1;
constexpr int kNoGraph = -1;

struct Setting {
  Shape block;
  Repetition repetition;
  // Steps on different streams run concurrently. The host program has a thread for each stream.
  int stream = 0;
  // Consecutive steps with one graph number are captured as a CUDA graph. Later steps with that
  // number replay it.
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

// If several tables have a function, api() finds it in the first.
std::vector<Table> tables();

// Memory outside the heap that every form can address.
void* allocate(size_t bytes);
void release(void* memory);

// Copies between any two kinds of memory, and waits for the copy.
void copy(void* to, const void* from, size_t bytes);

// Takes the steps of each stream in order, and fills in their results.
void execute(std::vector<Task>& tasks);

}  // namespace platform
}  // namespace conformance
