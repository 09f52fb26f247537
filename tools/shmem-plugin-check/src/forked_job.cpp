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

constexpr int kFindingExitCode = 70;

struct Findings {
  struct {
    Result result;
    char text[2400];
  } of[kPes];
};

[[noreturn]] void be_pe(int rank, Findings& findings, const std::function<void(int)>& body) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    body(rank);
    _exit(0);
  } catch (const std::exception& thrown) {
    const auto* finding = dynamic_cast<const Finding*>(&thrown);
    findings.of[rank].result = finding != nullptr ? finding->result : Result::kFail;
    std::snprintf(findings.of[rank].text, sizeof findings.of[rank].text, "%s", thrown.what());
    _exit(kFindingExitCode);
  }
}

Outcome judge(int rank, int status, const Findings& findings) {
  const std::string who = "PE " + std::to_string(rank);
  if (WIFSIGNALED(status)) return {Result::kFail, who + " died: " + strsignal(WTERMSIG(status))};
  const auto& [result, text] = findings.of[rank];
  if (result == Result::kSkip) return {result, text};
  if (result != Result::kPass) return {result, who + ": " + text};
  return {Result::kFail, who + " exited with code " + std::to_string(WEXITSTATUS(status))};
}

}  // namespace

void vanish() { _exit(0); }

void relax(unsigned turn) {
  if (turn >= 8) usleep(std::min(turn, 500U));
}

Outcome run_forked(std::chrono::seconds limit, const std::function<void(int rank)>& body) {
  const Shared<Findings> findings;
  std::fflush(nullptr);
  std::optional<Outcome> outcome;
  std::vector<pid_t> running;  // By rank; zero once it has ended.
  for (int rank = 0; rank < kPes && !outcome; ++rank) {
    const pid_t child = fork();
    if (child == 0) be_pe(rank, *findings, body);
    if (child < 0) outcome = {Result::kFail, std::string("fork: ") + std::strerror(errno)};
    running.push_back(std::max(child, 0));
  }

  const auto deadline = std::chrono::steady_clock::now() + limit;
  for (int left = kPes; left != 0 && !outcome; usleep(2000)) {
    for (int rank = 0; rank < kPes && !outcome; ++rank) {
      int status = 0;
      if (running[rank] == 0 || waitpid(running[rank], &status, WNOHANG) <= 0) continue;
      running[rank] = 0;
      --left;
      if (status != 0) outcome = judge(rank, status, *findings);
    }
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
