// shmem-run is two processes, so that one is left to clean up when the other is killed. The one
// that the user started only passes on signals. Its child, the keeper, runs the job.
#include "gpus.hpp"
#include "job.hpp"
#include "mps.hpp"

#include <isomem/component/profile.h>

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <filesystem>
#include <isomem/support/configuration.hpp>

namespace isomem::run {
namespace {

using namespace std::chrono_literals;

constexpr int kUsageError = 2;
constexpr const char* kProfileVariable = "NVSHMEM_PROFILE";

// Whether a job had left its journals there.
bool finish_profile(const std::string& folder) {
  int found = 0;
  isomem_error error;
  if (isomem_profile_finish(folder.c_str(), &found, &error) == ISOMEM_OK) return found != 0;
  throw std::runtime_error("the profile in " + folder + " is not written: " + error.message);
}

int only_finish_profile(const std::string& folder) {
  if (finish_profile(folder)) return EXIT_SUCCESS;
  throw std::runtime_error(folder + " holds no unfinished profile");
}

// Otherwise a pipe of ours could be given the number of a stream that was closed.
void fill_standard_streams() {
  for (int stream = 0; stream < 3; ++stream) {
    if (::fcntl(stream, F_GETFD) < 0) checked(::open("/dev/null", O_RDWR), "/dev/null");
  }
}

void block_signals() {
  sigset_t blocked = handled_signals();
  sigaddset(&blocked, SIGPIPE);
  sigaddset(&blocked, SIGTTOU);  // The keeper writes to the terminal from another process group.
  ::sigprocmask(SIG_BLOCK, &blocked, nullptr);
  std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, exit statuses are thrown away.
}

void allow_open_files(int pes, rlimit limit) {
  const rlim_t needed = 5 * static_cast<rlim_t>(pes) + 32;
  if (limit.rlim_max < needed) {
    throw std::runtime_error(std::to_string(pes) + " PEs need " + std::to_string(needed) +
                             " open files, but the limit (ulimit -Hn) is " +
                             std::to_string(limit.rlim_max));
  }
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

int keep_job(const Options& options, const Heritage& heritage, Mps& mps, pid_t front) {
  ::prctl(PR_SET_NAME, "shmem-keeper");
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  ::prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (::getppid() != front) return EXIT_FAILURE;
  if (heritage.group != 0) ::setpgid(0, 0);  // Out of reach of a SIGKILL for the whole group.

  Output output;
  Job job(options, heritage, output);
  Environment environment = heritage.environment;
  mps.start(environment);
  const std::vector<pid_t> daemons = list_children();

  int exit_code = EXIT_FAILURE;
  try {
    if (options.virtual_gpus != 0) show_virtual_gpus(options.virtual_gpus, environment);
    job.start(environment);
    exit_code = job.await_end();
  } catch (const std::exception& failure) {
    output.say(failure.what());
    if (const auto* cause = dynamic_cast<const CannotStart*>(&failure))
      exit_code = cause->exit_code;
  }
  end_descendants(daemons, 200ms);  // Time for a filter on a PE's output to finish.
  mps.stop();
  end_descendants({}, 1s);
  mps.remove_folder();

  while (!output.finish(Clock::now() + 1s)) {
    if (job.is_interrupted()) ::_exit(std::max(exit_code, 1));  // Nobody reads the output.
  }
  return exit_code == EXIT_SUCCESS && output.failed() ? EXIT_FAILURE : exit_code;
}

// Returns the keeper's wait status.
int relay_signals(pid_t keeper) {
  const sigset_t handled = handled_signals();
  int status = 0;
  while (::waitpid(keeper, &status, WNOHANG) != keeper) {
    siginfo_t info{};
    const int signal = ::sigwaitinfo(&handled, &info);
    if (signal < 0 || signal == SIGCHLD) continue;
    const bool from_keyboard = info.si_code == SI_KERNEL && signal != SIGHUP;  // PEs got it too.
    ::sigqueue(keeper, signal, {.sival_int = from_keyboard ? 1 : 0});
  }
  return status;
}

// PEs that were killed could not write it. The job's own status matters more than a failure here.
void finish_profile_of_job() {
  try {
    const std::string folder = support::read_configuration().value_of(kProfileVariable);
    if (!folder.empty()) finish_profile(folder);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "shmem-run: %s\n", failure.what());
  }
}

int run_job(const Options& options) {
  fill_standard_streams();
  if (!options.profile.empty()) {
    // With a slash at its end, since settings lose their outer spaces.
    support::override_setting(kProfileVariable, std::filesystem::absolute(options.profile) / "");
  }
  if (options.nodes > 0) support::override_setting("NVSHMEM_NODE_NAME", "");  // Job fills it in.
  const Heritage heritage = Heritage::of_this_process();
  allow_open_files(options.pes, heritage.open_files);
  block_signals();
  Mps mps(options, heritage);

  const std::vector<pid_t> strangers = list_children();  // Left by a shell that exec'd us.
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t front = ::getpid();
  const pid_t keeper = checked(::fork(), "fork");
  if (keeper == 0) return keep_job(options, heritage, mps, front);

  ::close(STDIN_FILENO);
  const int status = relay_signals(keeper);
  if (WIFSIGNALED(status)) {
    end_descendants(strangers);
    mps.remove_folder();
    std::fprintf(stderr, "shmem-run: the job's keeper process %s\n", describe_end(status).c_str());
  }
  finish_profile_of_job();
  return exit_code_of(status);
}

}  // namespace
}  // namespace isomem::run

int main(int argc, char** argv) {
  using namespace isomem::run;
  std::optional<Options> options;
  try {
    options = parse_options({argv + 1, argv + argc});
    if (!options) return EXIT_SUCCESS;
    return options->command.empty() ? only_finish_profile(options->profile) : run_job(*options);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "shmem-run: %s\n", failure.what());
    if (options) return EXIT_FAILURE;
    std::fprintf(stderr, "Usage: shmem-run -n N [OPTION...] PROGRAM [ARG...]; see --help\n");
    return kUsageError;
  }
}
