// A job whose PEs are children of the test, for what threads cannot show.
#pragma once

#include <gtest/gtest.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <isomem/testing/thread_job.hpp>
#include <set>

#include "test_heap.hpp"

namespace isomem::heap {

class ProcessJob {
 public:
  explicit ProcessJob(int pes) : pes_(pes) {
    std::iota(pes_.begin(), pes_.end(), 0);
    board_ = static_cast<Board*>(
        mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&board_->barrier, &shared, pes);
  }
  ProcessJob(const ProcessJob&) = delete;
  ProcessJob& operator=(const ProcessJob&) = delete;
  ~ProcessJob() { munmap(board_, sizeof(Board)); }

  // Runs `body` on every PE. The test fails if it fails on any, and the others are then ended.
  void run(const std::function<void(const isomem_job&)>& body) {
    std::fflush(nullptr);
    std::set<pid_t> children;
    for (const int32_t pe : pes_) {
      const pid_t child = fork();
      if (child == 0) be_pe(pe, body);
      EXPECT_GT(child, 0) << "fork failed";
      if (child > 0) children.insert(child);
    }
    while (!children.empty()) {
      int status = -1;
      children.erase(wait(&status));
      if (status == 0) continue;
      ADD_FAILURE() << "a PE ended with wait status " << status;
      for (const pid_t child : children) kill(child, SIGKILL);
    }
  }

 private:
  struct Board {
    pthread_barrier_t barrier;
    char records[64 * sizeof(isomem_error)];
  };

  [[noreturn]] void be_pe(int32_t pe, const std::function<void(const isomem_job&)>& body) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(200);
    rank_ = pe;
    const isomem_group world{sizeof world, this,  pe, static_cast<int32_t>(pes_.size()),
                             pes_.data(),  gather};
    testing::ThreadJob lender(1);
    isomem_job job{};
    lender.run([&](const isomem_job& lent) { job = lent; });
    job.world = &world;
    expect_error(failure_of([&] { body(job); }), ISOMEM_OK, {});
    std::fflush(nullptr);
    _exit(::testing::Test::HasFailure() ? 1 : 0);
  }

  static isomem_status gather(void* context, const void* mine, void* all, size_t bytes,
                              isomem_error*) {
    const auto& self = *static_cast<ProcessJob*>(context);
    std::memcpy(self.board_->records + self.rank_ * bytes, mine, bytes);
    pthread_barrier_wait(&self.board_->barrier);
    std::memcpy(all, self.board_->records, self.pes_.size() * bytes);
    pthread_barrier_wait(&self.board_->barrier);
    return ISOMEM_OK;
  }

  std::vector<int32_t> pes_;
  Board* board_;
  int32_t rank_ = 0;
};

}  // namespace isomem::heap
