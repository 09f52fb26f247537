// The stream on which the profile does its own GPU work. The caller holds a DriverScope.
#pragma once

#include <isomem/support/cuda/resources.hpp>

#include "journal/clocks.hpp"

namespace isomem::profile {

class SideStream {
 public:
  explicit SideStream(const support::CudaContext& context)
      : stream_(support::create_stream(context)) {}

  CUstream get() const { return stream_.get(); }

  // Throws after a timeout: the stream may share a hardware queue with a kernel that never ends.
  void synchronize() const {
    constexpr int64_t kTimeoutNs = 5'000'000'000;
    const int64_t deadline = now_ns() + kTimeoutNs;
    CUresult result = CUDA_ERROR_NOT_READY;
    while (result == CUDA_ERROR_NOT_READY && now_ns() < deadline) {
      result = ISOMEM_CU_TRY(cuStreamQuery, get());
    }
    support::check_cuda(result, "cuStreamQuery");
  }

  // Measures the offset from a GPU clock to the host's. `enqueue` makes the GPU take a timestamp,
  // and `read` returns it. The host sees the work complete a little after that timestamp, so the
  // smallest offset of several tries is the most accurate.
  template <class Enqueue, class Read>
  ClockOffset compare_with_host(Enqueue enqueue, Read read) const {
    constexpr int kTries = 8;
    ClockOffset best{0, INT64_MAX, 0};
    for (int tries = 0; tries < kTries; ++tries) {
      enqueue();
      synchronize();
      const int64_t host_time = now_ns();
      const int64_t gpu_time = read();
      if (host_time - gpu_time < best.offset) best = {gpu_time, host_time - gpu_time, 0};
    }
    return best;
  }

 private:
  support::CudaStream stream_;
};

}  // namespace isomem::profile
