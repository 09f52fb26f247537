// Stands in for gpu_runner.cu in a build without the CUDA Toolkit.
#include "cuda/gpu_runner.hpp"

namespace isomem::bench {

std::unique_ptr<GpuRunner> find_gpu(std::string& why_not) {
  why_not = "shmem-bench was built without the CUDA Toolkit";
  return nullptr;
}

}  // namespace isomem::bench
