#pragma once

#include <isomem/abi/base.h>

#include <string>
#include <vector>

namespace modules {

struct Compilation {
  int architecture = 80;
  std::string source = "#include <kernels.cuh>";
  std::vector<std::string> options;
  // Overrides the ABI version that the headers report.
  int major = ISOMEM_ABI_MAJOR;
  int minor = ISOMEM_ABI_MINOR;
};

// Gives a cubin. Throws the compiler's log if there is any.
std::string compile(const Compilation& compilation);

std::vector<std::string> options_for_cuda_headers();

}  // namespace modules
