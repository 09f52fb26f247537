#include "process.hpp"

#include <isomem/plugin/bootstrap/words.hpp>

#include <dirent.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cstring>
#include <fstream>
#include <memory>

namespace isomem::run {
namespace {

std::vector<char*> as_pointers(const std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::transform(words.begin(), words.end(), pointers.begin(),
                 [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  return pointers;
}

void await_any_child(Clock::time_point deadline) {
  sigset_t children;
  sigemptyset(&children);
  sigaddset(&children, SIGCHLD);
  const int milliseconds = bootstrap::milliseconds_until(deadline);
  const timespec timeout{milliseconds / 1000, milliseconds % 1000 * 1'000'000L};
  ::sigtimedwait(&children, nullptr, &timeout);
}

// False if no child is left.
bool reap_ended_children() {
  pid_t reaped = 0;
  do reaped = ::waitpid(-1, nullptr, WNOHANG);
  while (reaped > 0);
  return reaped == 0;
}

enum class StatField { kParent = 4, kFlags = 9, kWaitStatus = 52 };  // Numbered as in proc(5).

// Zero if the process is gone.
long read_stat(pid_t process, StatField field) {
  std::string text;
  std::getline(std::ifstream("/proc/" + std::to_string(process) + "/stat"), text, '\0');
  size_t at = text.rfind(')');  // The end of the name, which may hold anything.
  for (int number = 2; number < static_cast<int>(field) && at != std::string::npos; ++number) {
    at = text.find(' ', at + 1);
  }
  return at == std::string::npos ? 0 : std::strtol(&text[at], nullptr, 10);
}

}  // namespace

Heritage Heritage::of_this_process() {
  Heritage heritage{.group = ::getpgrp()};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const char* equals = std::strchr(*entry, '=');
    if (equals != nullptr)
      heritage.environment.emplace(std::string(*entry, equals - *entry), equals + 1);
  }
  ::sigprocmask(SIG_BLOCK, nullptr, &heritage.blocked_signals);
  ::getrlimit(RLIMIT_NOFILE, &heritage.open_files);
  return heritage;
}

CannotStart::CannotStart(const std::string& program, int error)
    : runtime_error("cannot start '" + program + "': " + std::strerror(error) +
                    (error == ENOENT && program.find('/') == std::string::npos &&
                             ::access(program.c_str(), X_OK) == 0
                         ? " (it is not on PATH; write ./" + program + ")"
                         : "")),
      exit_code(error == ENOENT ? 127 : 126) {}

Pipe::Pipe() {
  std::array<int, 2> ends{};
  checked(::pipe2(ends.data(), O_CLOEXEC), "pipe");
  reader = Descriptor(ends[0]);
  writer = Descriptor(ends[1]);
}

Descriptor open_null_device() {
  return Descriptor(checked(::open("/dev/null", O_RDWR | O_CLOEXEC), "/dev/null"));
}

pid_t spawn(const Launch& launch, const Heritage& heritage) {
  std::vector<std::string> assignments;
  assignments.reserve(launch.environment.size());
  for (const auto& [name, value] : launch.environment) {
    assignments.emplace_back(name).append("=").append(value);
  }
  const std::vector<char*> arguments = as_pointers(launch.command);
  const std::vector<char*> variables = as_pointers(assignments);
  const pid_t parent = ::getpid();
  Pipe complaint;  // A successful exec closes it unused.

  const pid_t child = checked(::fork(), "fork");
  if (child == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() != parent) ::_exit(EXIT_FAILURE);
    if (launch.in_foreground && heritage.group != 0) ::setpgid(0, heritage.group);
    for (int stream = 0; stream < 3; ++stream) ::dup2(launch.streams[stream], stream);
    if (launch.inherited >= 0) ::fcntl(launch.inherited, F_SETFD, 0);
    ::setrlimit(RLIMIT_NOFILE, &heritage.open_files);
    ::sigprocmask(SIG_SETMASK, &heritage.blocked_signals, nullptr);
    ::execvpe(arguments[0], arguments.data(), variables.data());
    const int error = errno;
    ::_exit(::write(complaint.writer.get(), &error, sizeof error) > 0 ? 126 : 127);
  }
  complaint.writer = Descriptor();
  int error = 0;
  if (::read(complaint.reader.get(), &error, sizeof error) <= 0) return child;
  ::waitpid(child, nullptr, 0);
  throw CannotStart(launch.command[0], error);
}

std::optional<int> await_child(pid_t child, Clock::time_point deadline) {
  int status = 0;
  while (::waitpid(child, &status, WNOHANG) != child) {
    if (Clock::now() >= deadline) return std::nullopt;
    await_any_child(deadline);
  }
  return status;
}

int exit_code_of(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

std::string describe_end(int wait_status) {
  if (WIFEXITED(wait_status)) return "exited with code " + std::to_string(WEXITSTATUS(wait_status));
  const int signal = WTERMSIG(wait_status);
  return "was killed by signal " + std::to_string(signal) + " (" + ::strsignal(signal) + ")";
}

bool is_being_killed(pid_t process) {
  constexpr long kExiting = 4;  // The kernel's PF_EXITING.
  return (read_stat(process, StatField::kFlags) & kExiting) != 0 &&
         WIFSIGNALED(read_stat(process, StatField::kWaitStatus));
}

std::vector<pid_t> list_children() {
  std::vector<pid_t> children;
  siginfo_t ignored;
  if (::waitid(P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT) != 0) return children;
  const std::unique_ptr<DIR, int (*)(DIR*)> processes(::opendir("/proc"), ::closedir);
  while (const dirent* entry = processes ? ::readdir(processes.get()) : nullptr) {
    const std::optional<pid_t> process = support::parse_number<pid_t>(entry->d_name);
    if (process && read_stat(*process, StatField::kParent) == ::getpid())
      children.push_back(*process);
  }
  return children;
}

void end_descendants(const std::vector<pid_t>& spared, Clock::duration time_to_end_alone) {
  const Clock::time_point kill_at = Clock::now() + time_to_end_alone;
  const Clock::time_point give_up_at = kill_at + std::chrono::seconds(20);  // Stuck in a driver.
  // Only children are signalled, as their ids cannot be reused. Theirs become ours in turn.
  while (reap_ended_children() && Clock::now() < give_up_at) {
    std::vector<pid_t> children = list_children();
    std::erase_if(children, [&](pid_t child) {
      return std::find(spared.begin(), spared.end(), child) != spared.end();
    });
    if (children.empty()) return;
    if (Clock::now() >= kill_at) {
      for (const pid_t child : children) ::kill(child, SIGKILL);
    }
    await_any_child(Clock::now() + std::chrono::milliseconds(50));
  }
}

}  // namespace isomem::run
