// The functions of gpu.hpp in a build without the CUDA Toolkit, in which no PE has a context.
#include "record/gpu.hpp"

namespace isomem::profile {

std::unique_ptr<StreamTimer> make_stream_timer(void*) { return nullptr; }
std::unique_ptr<KernelCounters> make_kernel_counters(void*, int, uint64_t) { return nullptr; }
uint64_t identify_gpu(void*) { return 0; }

}  // namespace isomem::profile
