// Forks the PEs of a check, and waits for the first failure, crash or timeout.
#include "forked_job.hpp"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <optional>
#include <vector>

namespace isomem::check {
namespace {

struct FirstOutcome {
  std::atomic_flag claimed;
  std::atomic<Result> result;  // Stored last.
  char text[2400] = {};
};

// A PE whose check has ended stays alive. Otherwise its peers would report its death instead.
[[noreturn]] void run_pe(int rank, FirstOutcome& first, const std::function<void(int)>& body) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    body(rank);
    _exit(0);
  } catch (const std::exception& thrown) {
    const auto* ended = dynamic_cast<const CheckEnded*>(&thrown);
    const Result result = ended != nullptr ? ended->result : Result::kFail;
    if (!first.claimed.test_and_set()) {
      const std::string who = result == Result::kSkip ? "" : fmt::format("PE {}: ", rank);
      fmt::format("{}{}", who, thrown.what()).copy(first.text, sizeof first.text - 1);
      first.result = result;
    }
    for (;;) pause();
  }
}

Outcome abnormal_end(int rank, int status) {
  return {Result::kFail, WIFSIGNALED(status)
                             ? fmt::format("PE {} died: {}", rank, strsignal(WTERMSIG(status)))
                             : fmt::format("PE {} exited with code {}", rank, WEXITSTATUS(status))};
}

}  // namespace

void exit_abruptly() { _exit(0); }

void backoff(unsigned turn) {
  if (turn >= 8) usleep(std::min(turn, 500U));
}

Outcome run_forked(std::chrono::seconds limit, const std::function<void(int rank)>& body) {
  const auto first = allocate_shared_memory<FirstOutcome>();
  std::fflush(nullptr);
  std::optional<Outcome> outcome;
  std::vector<pid_t> running;  // By rank; zero once it has ended.
  for (int rank = 0; rank < kPes && !outcome; ++rank) {
    const pid_t child = fork();
    if (child == 0) run_pe(rank, *first, body);
    if (child < 0) outcome = {Result::kFail, fmt::format("fork: {}", std::strerror(errno))};
    running.push_back(std::max(child, 0));
  }

  const auto deadline = std::chrono::steady_clock::now() + limit;
  for (int left = kPes; left != 0 && !outcome; usleep(2000)) {
    // One PE's crash can cause another's failure, so give the crash time to show.
    const Result found = first->result;
    if (found != Result::kPass) usleep(20'000);
    for (int rank = 0; rank < kPes && !outcome; ++rank) {
      int status = 0;
      if (running[rank] == 0 || waitpid(running[rank], &status, WNOHANG) <= 0) continue;
      running[rank] = 0;
      --left;
      if (status != 0) outcome = abnormal_end(rank, status);
    }
    if (!outcome && found != Result::kPass) outcome = {found, first->text};
    if (left != 0 && !outcome && std::chrono::steady_clock::now() > deadline) {
      outcome = {Result::kFail, fmt::format("not done after {} s", limit.count())};
    }
  }

  std::erase(running, 0);
  for (const pid_t child : running) kill(child, SIGKILL);
  for (const pid_t child : running) waitpid(child, nullptr, 0);
  return outcome.value_or(Outcome{});
}

}  // namespace isomem::check
