// Queries NVML or CUDA, and preloads the library of virtual GPUs.
#include "gpus.hpp"

#include <dlfcn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <filesystem>

namespace isomem::run {
namespace {

// NVML and CUDA both return zero for success, so this needs none of the toolkit's headers.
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

void add_to_list(std::string& list, const std::string& entry) {
  list += (list.empty() ? "" : ":") + entry;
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

void show_virtual_gpus(int count, Environment& environment) {
  const std::filesystem::path library =
      std::filesystem::canonical("/proc/self/exe").parent_path().parent_path() /
      "lib/isomem/libisomem_virtual_gpus.so";
  checked(::access(library.c_str(), R_OK),
          fmt::format("--virtual-gpus needs {}", library.string()));
  if (library.string().find(':') != std::string::npos) {
    throw std::runtime_error(
        fmt::format("--virtual-gpus cannot preload {}, whose path has a colon", library.string()));
  }
  // Spaces separate the entries of LD_PRELOAD, but not those of LD_LIBRARY_PATH.
  const bool has_space = library.string().find(' ') != std::string::npos;
  if (has_space) add_to_list(environment["LD_LIBRARY_PATH"], library.parent_path());
  add_to_list(environment["LD_PRELOAD"], has_space ? library.filename() : library);
  environment["SHMEM_RUN_VIRTUAL_GPUS"] = std::to_string(count);
}

}  // namespace isomem::run
