// Starting, describing and ending child processes.
#pragma once

#include <isomem/plugin/bootstrap/descriptor.hpp>

#include <sys/resource.h>
#include <csignal>

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace isomem::run {

using bootstrap::checked;
using bootstrap::Clock;
using bootstrap::Descriptor;
using bootstrap::kNever;
using Environment = std::map<std::string, std::string>;

// What shmem-run was started with, and so what its children start with.
struct Heritage {
  static Heritage of_this_process();

  Environment environment;
  sigset_t blocked_signals;
  rlimit open_files;
  pid_t group;  // Zero if it lies outside this PID namespace.
};

struct Launch {
  std::vector<std::string> command;
  Environment environment;
  std::array<int, 3> streams;  // Its standard input, output and error.
  int inherited = -1;          // A further descriptor to leave open.
  bool in_foreground = true;   // In shmem-run's process group, where the terminal's signals go.
};

struct CannotStart : std::runtime_error {
  CannotStart(const std::string& program, int error);
  int exit_code;  // As a shell's.
};

struct Pipe {
  Pipe();
  Descriptor reader;
  Descriptor writer;
};

Descriptor open_null_device();

// The child is killed if the calling thread ends.
pid_t spawn(const Launch& launch, const Heritage& heritage);

// The child's wait status, unless the deadline comes first. SIGCHLD must be blocked.
std::optional<int> await_child(pid_t child, Clock::time_point deadline);

int exit_code_of(int wait_status);
std::string describe_end(int wait_status);

// Whether a signal is killing the process. It shows before any of its descriptors closes.
bool is_being_killed(pid_t process);

std::vector<pid_t> list_children();

// Kills and reaps every descendant of this subreaper, apart from `spared` and theirs.
void end_descendants(const std::vector<pid_t>& spared, Clock::duration time_to_end_alone = {});

}  // namespace isomem::run
