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

struct FirstDiagnostic {
  std::atomic_flag claimed;
  std::atomic<Result> result;  // Stored last.
  char text[2400];
};

// A PE with a finding stays alive, or the others would report its end instead.
[[noreturn]] void be_pe(int rank, FirstDiagnostic& first, const std::function<void(int)>& body) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    body(rank);
    _exit(0);
  } catch (const std::exception& thrown) {
    const auto* finding = dynamic_cast<const Finding*>(&thrown);
    const Result result = finding != nullptr ? finding->result : Result::kFail;
    if (!first.claimed.test_and_set()) {
      const std::string who = result == Result::kSkip ? "" : "PE " + std::to_string(rank) + ": ";
      std::snprintf(first.text, sizeof first.text, "%s%s", who.c_str(), thrown.what());
      first.result = result;
    }
    for (;;) pause();
  }
}

Outcome abnormal_end(int rank, int status) {
  const std::string who = "PE " + std::to_string(rank);
  if (WIFSIGNALED(status)) return {Result::kFail, who + " died: " + strsignal(WTERMSIG(status))};
  return {Result::kFail, who + " exited with code " + std::to_string(WEXITSTATUS(status))};
}

}  // namespace

void vanish() { _exit(0); }

void relax(unsigned turn) {
  if (turn >= 8) usleep(std::min(turn, 500U));
}

Outcome run_forked(std::chrono::seconds limit, const std::function<void(int rank)>& body) {
  const Shared<FirstDiagnostic> first;
  std::fflush(nullptr);
  std::optional<Outcome> outcome;
  std::vector<pid_t> running;  // By rank; zero once it has ended.
  for (int rank = 0; rank < kPes && !outcome; ++rank) {
    const pid_t child = fork();
    if (child == 0) be_pe(rank, *first, body);
    if (child < 0) outcome = {Result::kFail, std::string("fork: ") + std::strerror(errno)};
    running.push_back(std::max(child, 0));
  }

  const auto deadline = std::chrono::steady_clock::now() + limit;
  for (int left = kPes; left != 0 && !outcome; usleep(2000)) {
    // A crash may be the cause of a finding, so it gets time to show.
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
      outcome = {Result::kFail, "not done after " + std::to_string(limit.count()) + " s"};
    }
  }

  std::erase(running, 0);
  for (const pid_t child : running) kill(child, SIGKILL);
  for (const pid_t child : running) waitpid(child, nullptr, 0);
  return outcome.value_or(Outcome{});
}

}  // namespace isomem::check
