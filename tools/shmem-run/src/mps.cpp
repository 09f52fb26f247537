#include "mps.hpp"

#include "gpus.hpp"

#include <ftw.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <fstream>

namespace isomem::run {
namespace {

constexpr const char* kControlProgram = "nvidia-cuda-mps-control";
constexpr const char* kPipeFolder = "CUDA_MPS_PIPE_DIRECTORY";
constexpr int kMaxClientsPerGpu = 48;

bool has_daemon(const Environment& environment) {
  const auto folder = environment.find(kPipeFolder);
  if (folder != environment.end() && !folder->second.empty()) return true;
  pid_t daemon = 0;  // Clients look in this folder when the variable is unset.
  std::ifstream("/tmp/nvidia-mps/nvidia-cuda-mps-control.pid") >> daemon;
  return daemon > 0 && ::access(("/proc/" + std::to_string(daemon)).c_str(), F_OK) == 0;
}

std::string choose_folder(const Environment& environment) {
  constexpr size_t kLongestParent = 56;  // A socket's whole path has at most 107 characters.
  const auto wanted = environment.find("TMPDIR");
  const bool usable = wanted != environment.end() && wanted->second.starts_with('/') &&
                      wanted->second.size() <= kLongestParent;
  uint64_t random = 0;
  checked(::getrandom(&random, sizeof random, 0), "getrandom");
  return (usable ? wanted->second : "/tmp") + "/shmem-run-" + std::to_string(random);
}

// A context has 8 hardware queues without MPS, but 2 with it, so two waiting streams would hold up
// all others. The clients share enough for 2 each, and a PE that uses a network is two clients.
unsigned queues_for_each(int pes_per_gpu) {
  return std::clamp(std::bit_floor(static_cast<unsigned>(kMaxClientsPerGpu / pes_per_gpu)), 2U, 8U);
}

void warn_of_mps(const std::string& text) { std::fprintf(stderr, "shmem-run: %s\n", text.c_str()); }

}  // namespace

Mps::Mps(const Options& options, const Heritage& heritage) : heritage_(heritage) {
  const int pes = options.is_launcher ? options.virtual_gpus : options.pes;
  if (!options.mps || pes == 1 || has_daemon(heritage.environment)) return;
  const int gpus = count_gpus(heritage.environment);
  if (gpus == 0 || gpus >= pes) return;
  pes_per_gpu_ = (pes + gpus - 1) / gpus;
  shares_by_sm_count_ = options.virtual_gpus >= pes;
  folder_ = choose_folder(heritage.environment);
}

void Mps::start(Environment& environment) {
  if (folder_.empty()) return;
  try {
    launch_daemon();
  } catch (const std::exception& failure) {
    return warn_of_mps(std::string("going on without MPS, so PEs that share a GPU take turns: ") +
                       failure.what());
  }
  running_ = true;
  environment[kPipeFolder] = folder_;
  environment.try_emplace("CUDA_MPS_LOG_DIRECTORY", folder_);
  if (shares_by_sm_count_) {
    environment.try_emplace("NVSHMEM_IGNORE_CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", "1");
  } else {
    environment.try_emplace("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE",
                            std::to_string(100 / pes_per_gpu_));
  }
  environment.try_emplace("CUDA_DEVICE_MAX_CONNECTIONS",
                          std::to_string(queues_for_each(pes_per_gpu_)));
  // The daemon has applied it, and shows its clients only those GPUs, numbered from 0.
  environment.erase("CUDA_VISIBLE_DEVICES");
}

void Mps::launch_daemon() {
  if (pes_per_gpu_ > kMaxClientsPerGpu) {
    throw std::runtime_error("MPS serves at most " + std::to_string(kMaxClientsPerGpu) +
                             " processes a GPU");
  }
  checked(::mkdir(folder_.c_str(), S_IRWXU), "cannot make " + folder_);
  control({"-d"}, "");
}

void Mps::stop() {
  if (!std::exchange(running_, false)) return;
  try {
    control({}, "quit\n");
  } catch (const std::exception& failure) {
    warn_of_mps(std::string("killing the MPS daemon: ") + failure.what());
  }
}

void Mps::remove_folder() const {
  if (folder_.empty()) return;
  const auto remove = [](const char* path, const struct stat*, int, FTW*) {
    std::remove(path);
    return 0;
  };
  ::nftw(folder_.c_str(), remove, 4, FTW_DEPTH | FTW_PHYS);
}

void Mps::control(std::vector<std::string> arguments, const std::string& input) const {
  // Files rather than pipes, since the daemon may keep them open.
  const Descriptor in(checked(::memfd_create("mps-input", MFD_CLOEXEC), "memfd_create"));
  const Descriptor out(checked(::memfd_create("mps-output", MFD_CLOEXEC), "memfd_create"));
  checked(::pwrite(in.get(), input.data(), input.size(), 0), "write");

  arguments.insert(arguments.begin(), kControlProgram);
  Launch launch{.command = std::move(arguments),
                .environment = heritage_.environment,
                .streams = {in.get(), out.get(), out.get()},
                .in_foreground = false};  // Ctrl-C must not end the daemon before its clients.
  launch.environment[kPipeFolder] = folder_;
  launch.environment.try_emplace("CUDA_MPS_LOG_DIRECTORY", folder_);

  const std::optional<int> status =
      await_child(spawn(launch, heritage_), Clock::now() + std::chrono::seconds(20));
  if (status == 0) return;
  std::string said(512, '\0');
  said.resize(checked(::pread(out.get(), said.data(), said.size(), 0), "read"));
  said.erase(said.find_last_not_of('\n') + 1);
  throw std::runtime_error(std::string(kControlProgram) + " " +
                           (status ? describe_end(*status) : "did not answer") +
                           (said.empty() ? "" : ": " + said));
}

}  // namespace isomem::run
