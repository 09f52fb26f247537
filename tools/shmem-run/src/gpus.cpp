#include "gpus.hpp"

#include <dlfcn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

namespace isomem::run {
namespace {

// Both libraries return zero for success, and the toolkit's headers are not needed for that.
template <class Count, class... Flags>
std::optional<int> ask_library(const char* file, const char* init_name, const char* count_name,
                               Flags... flags) {
  void* library = ::dlopen(file, RTLD_LAZY);
  if (library == nullptr) return std::nullopt;
  const auto init = reinterpret_cast<int (*)(Flags...)>(::dlsym(library, init_name));
  const auto get_count = reinterpret_cast<int (*)(Count*)>(::dlsym(library, count_name));
  Count count = 0;
  if (init == nullptr || get_count == nullptr || init(flags...) != 0 || get_count(&count) != 0) {
    return std::nullopt;
  }
  return static_cast<int>(count);
}

int ask_for_gpus(const Environment& environment) {
  // NVML starts faster, but only CUDA applies CUDA_VISIBLE_DEVICES.
  if (!environment.contains("CUDA_VISIBLE_DEVICES")) {
    const std::optional<int> count =
        ask_library<unsigned>("libnvidia-ml.so.1", "nvmlInit_v2", "nvmlDeviceGetCount_v2");
    if (count) return *count;
  }
  return ask_library<int>("libcuda.so.1", "cuInit", "cuDeviceGetCount", 0U).value_or(0);
}

}  // namespace

int count_gpus(const Environment& environment) {
  const pid_t child = checked(::fork(), "fork");
  if (child == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::_exit(std::min(ask_for_gpus(environment), 255));
  }
  const std::optional<int> status = await_child(child, Clock::now() + std::chrono::seconds(30));
  if (!status) ::kill(child, SIGKILL);
  return status && WIFEXITED(*status) ? WEXITSTATUS(*status) : 0;
}

}  // namespace isomem::run
