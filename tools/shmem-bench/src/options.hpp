// Parses the command line.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "operations/operations.hpp"
#include "operations/sizes.hpp"

namespace isomem::bench {

// An empty list stands for a default that depends on the machine, such as whether it has a GPU.
struct Options {
  std::vector<const Operation*> operations;
  std::vector<const Operation*> named_operations;  // Those given by name, not through a group.
  std::vector<Form> forms;
  std::vector<std::string> heaps;
  std::vector<std::string> transports;
  Sizes sizes;
  int peer = 0;  // Zero for the last PE.
  unsigned blocks = 1;
  double min_seconds = 0.002;
  int repetitions = 3;
  bool uses_gpu = true;
  bool fails_on_cliff = false;
  std::string json_file;
  std::string plot_file;
};

// Returns nothing after it has printed the help or the version. Throws std::invalid_argument.
std::optional<Options> parse_options(const std::vector<std::string>& words);

}  // namespace isomem::bench
