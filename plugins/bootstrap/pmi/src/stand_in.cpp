#include "stand_in.hpp"

#include <isomem/plugin/bootstrap/process.hpp>
#include <isomem/support/descriptor.hpp>

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

namespace isomem::bootstrap {

#if __GLIBC_PREREQ(2, 34)

namespace {

int lifeline = -1;

void dismiss_stand_in() { ::send(lifeline, "\n", 1, MSG_NOSIGNAL); }

}  // namespace

void start_stand_in(int pmi_socket) {
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return;
  lifeline = ends[0];
  const support::Descriptor far_end(ends[1]);

  // It must hold none of the program's other files.
  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  ::posix_spawn_file_actions_adddup2(&files, far_end.get(), STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&files, pmi_socket, 3);
  ::posix_spawn_file_actions_addclosefrom_np(&files, 4);
  // In the background it is no child of the program's, which may wait for all of its own.
  const char* const script = "exec 4<&0; { read -r farewell <&4 || sleep 1; } &";
  const char* const words[] = {"sh", "-c", script, "isomem-stand-in", nullptr};
  const char* const environment[] = {"PATH=/usr/bin:/bin", nullptr};
  pid_t shell = 0;
  if (::posix_spawn(&shell, "/bin/sh", &files, nullptr, const_cast<char**>(words),
                    const_cast<char**>(environment)) == 0) {
    TEMP_FAILURE_RETRY(::waitpid(shell, nullptr, 0));
  }
  ::posix_spawn_file_actions_destroy(&files);
  at_clean_exit<dismiss_stand_in>();
}

#else

void start_stand_in(int) {}

#endif

}  // namespace isomem::bootstrap
