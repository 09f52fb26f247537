#include "health/stalls/gpu_work.hpp"

#include <fmt/core.h>

#include <isomem/support/error.hpp>

namespace isomem::runtime {
namespace {

std::string describe_work(const isomem_gpu_work& work) {
  switch (work.state) {
    case ISOMEM_GPU_WORK_NONE: return "not waiting, and its GPU is idle";
    case ISOMEM_GPU_WORK_NONE_SEEN:
      return "not waiting, and its default stream is idle, though other streams may have work "
             "queued";
    case ISOMEM_GPU_WORK_UNFINISHED:
      return "its GPU has unfinished work: a kernel runs without waiting in Isomem, or is queued "
             "but has not started";
    case ISOMEM_GPU_WORK_QUEUED_COLLECTIVE:
      return fmt::format("a collective on team {} is queued on a stream but has not started",
                         work.team);
    case ISOMEM_GPU_WORK_NO_ROOM:
      return "its GPU is full or held up, so any kernel that is queued there has not started";
    case ISOMEM_GPU_WORK_FAILED: return "a kernel has failed on its GPU, which runs nothing more";
    default: return "not waiting";
  }
}

}  // namespace

void GpuWorkProbe::set(Look look) {
  result_ = {};
  look_ = std::move(look);
}

bool GpuWorkProbe::has_result() const {
  return result_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

void GpuWorkProbe::start(bool job_is_ending, Clock::time_point now) {
  if (!look_ || (result_.valid() && !has_result())) return;
  result_ = {};
  started_ = now;
  support::ignore_errors([&] { result_ = std::async(std::launch::async, look_, job_is_ending); });
}

std::optional<WaitStatus> GpuWorkProbe::status(const char* last_call, Clock::time_point now) const {
  WaitStatus status{"a CUDA call of its process holds up all others, so no kernel can be launched"};
  status.has_queued_work = true;
  if (!result_.valid() || has_result()) {
    const isomem_gpu_work work = result_.valid() ? result_.get() : isomem_gpu_work{};
    status.text = describe_work(work);
    status.has_queued_work = work.state >= ISOMEM_GPU_WORK_UNFINISHED;
  } else if (now - started_ < kTimeout) {
    return std::nullopt;
  }
  status.text += fmt::format("; its last call that could wait was {}", last_call);
  return status;
}

}  // namespace isomem::runtime
