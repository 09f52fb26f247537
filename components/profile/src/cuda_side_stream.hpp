// A stream for the profile's own work. All of it needs the context to be current.
#pragma once

#include <isomem/support/cuda/context.hpp>

#include "clocks.hpp"

namespace isomem::profile {

class SideStream {
 public:
  void open() { ISOMEM_CU(cuStreamCreate, &stream_, CU_STREAM_NON_BLOCKING); }
  void close() {
    if (stream_ != nullptr) ISOMEM_CU_TRY(cuStreamDestroy, stream_);
  }
  CUstream get() const { return stream_; }

  // It may share a hardware queue with a kernel that will never end, so this gives up.
  void finish() const {
    constexpr int64_t kPatienceNs = 5'000'000'000;
    const int64_t deadline = now_ns() + kPatienceNs;
    CUresult result = CUDA_ERROR_NOT_READY;
    while (result == CUDA_ERROR_NOT_READY && now_ns() < deadline) {
      result = ISOMEM_CU_TRY(cuStreamQuery, stream_);
    }
    support::check_cuda(result, "cuStreamQuery");
  }

  // `queue` has the GPU note its time, and `read` gives that. The host hears of the work a few
  // microseconds after it ran, however long it was queued, so the soonest news is the best.
  template <class Queue, class Read>
  Fix compare_with_host(Queue queue, Read read) const {
    constexpr int kTries = 8;
    Fix best{0, INT64_MAX, 0};
    for (int tries = 0; tries < kTries; ++tries) {
      queue();
      finish();
      const int64_t heard = now_ns();
      const int64_t noted = read();
      if (heard - noted < best.offset) best = {noted, heard - noted, 0};
    }
    return best;
  }

 private:
  CUstream stream_ = nullptr;
};

}  // namespace isomem::profile
