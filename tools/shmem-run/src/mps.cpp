// Decides on, starts and stops the MPS daemon.
#include "mps.hpp"

#include "gpus.hpp"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <fstream>
#include <isomem/support/handshake.hpp>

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
  return daemon > 0 && ::access(fmt::format("/proc/{}", daemon).c_str(), F_OK) == 0;
}

std::string choose_folder(const Environment& environment) {
  constexpr size_t kLongestParent = 56;  // A socket's whole path has at most 107 characters.
  const auto wanted = environment.find("TMPDIR");
  const bool usable = wanted != environment.end() && wanted->second.starts_with('/') &&
                      wanted->second.size() <= kLongestParent;
  return fmt::format("{}/shmem-run-{}", usable ? wanted->second : "/tmp",
                     support::random_value<uint64_t>());
}

// The value for CUDA_DEVICE_MAX_CONNECTIONS. A context has 8 hardware queues without MPS but only 2
// with it, so two waiting streams would hold up all others. A GPU has 2 queues for each of its 48
// possible clients, and a PE that uses a network counts as two clients.
unsigned queues_for_each(int pes_per_gpu) {
  return std::clamp(std::bit_floor(static_cast<unsigned>(kMaxClientsPerGpu / pes_per_gpu)), 2U, 8U);
}

}  // namespace

Mps::Mps(const Options& options, const InheritedState& inherited) : inherited_(inherited) {
  const int pes = options.is_launcher ? options.virtual_gpus : options.pes;
  if (!options.mps || pes == 1 || has_daemon(inherited.environment)) return;
  const int gpus = count_gpus(inherited.environment);
  if (gpus == 0 || gpus >= pes) return;
  pes_per_gpu_ = (pes + gpus - 1) / gpus;
  shares_by_sm_count_ = options.virtual_gpus >= pes;
  folder_ = choose_folder(inherited.environment);
}

void Mps::start(Environment& environment) {
  if (folder_.empty()) return;
  try {
    launch_daemon();
  } catch (const std::exception& failure) {
    return print_warning(fmt::format("going on without MPS, so PEs that share a GPU take turns: {}",
                                     failure.what()));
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
    throw std::runtime_error(
        fmt::format("MPS serves at most {} processes per GPU", kMaxClientsPerGpu));
  }
  checked(::mkdir(folder_.c_str(), S_IRWXU), fmt::format("cannot make {}", folder_));
  control({"-d"}, "");
}

void Mps::stop() {
  if (!std::exchange(running_, false)) return;
  try {
    control({}, "quit\n");
  } catch (const std::exception& failure) {
    print_warning(fmt::format("killing the MPS daemon: {}", failure.what()));
  }
}

void Mps::remove_folder() const {
  std::error_code ignored;
  if (!folder_.empty()) std::filesystem::remove_all(folder_, ignored);
}

void Mps::control(std::vector<std::string> arguments, const std::string& input) const {
  // These are files, because the daemon may keep them open, and a pipe would then never end.
  const Descriptor in(checked(::memfd_create("mps-input", MFD_CLOEXEC), "memfd_create"));
  const Descriptor out(checked(::memfd_create("mps-output", MFD_CLOEXEC), "memfd_create"));
  checked(::pwrite(in.get(), input.data(), input.size(), 0), "write");

  arguments.insert(arguments.begin(), kControlProgram);
  SpawnRequest request{
      .command = std::move(arguments),
      .environment = inherited_.environment,
      .streams = {in.get(), out.get(), out.get()},
      .in_foreground = false};  // Ctrl-C must not end the daemon before its clients.
  request.environment[kPipeFolder] = folder_;
  request.environment.try_emplace("CUDA_MPS_LOG_DIRECTORY", folder_);

  const std::optional<int> status =
      await_child(spawn(request, inherited_), Clock::now() + std::chrono::seconds(20));
  if (status == 0) return;
  std::string output(512, '\0');
  output.resize(checked(::pread(out.get(), output.data(), output.size(), 0), "read"));
  output.erase(output.find_last_not_of('\n') + 1);
  throw std::runtime_error(fmt::format("{} {}{}{}", kControlProgram,
                                       status ? describe_exit(*status) : "did not answer",
                                       output.empty() ? "" : ": ", output));
}

}  // namespace isomem::run
