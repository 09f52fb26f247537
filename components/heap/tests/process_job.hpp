// A job whose PEs are child processes of the test, for what a job of threads cannot test.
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
    shared_ = static_cast<SharedState*>(mmap(nullptr, sizeof(SharedState), PROT_READ | PROT_WRITE,
                                             MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&shared_->barrier, &shared, pes);
  }
  ProcessJob(const ProcessJob&) = delete;
  ProcessJob& operator=(const ProcessJob&) = delete;
  ~ProcessJob() { munmap(shared_, sizeof(SharedState)); }

  // Runs `body` on every PE. The test fails if it fails on any, and the others are then ended.
  void run(const std::function<void(const isomem_job&)>& body) {
    std::fflush(nullptr);
    std::set<pid_t> children;
    for (const int32_t pe : pes_) {
      const pid_t child = fork();
      if (child == 0) run_pe(pe, body);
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
  struct SharedState {
    pthread_barrier_t barrier;
    char records[64 * sizeof(isomem_error)];
  };

  [[noreturn]] void run_pe(int32_t pe, const std::function<void(const isomem_job&)>& body) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(200);
    rank_ = pe;
    const isomem_group world{sizeof world, this,  pe, static_cast<int32_t>(pes_.size()),
                             pes_.data(),  gather};
    testing::ThreadJob template_job(1);
    isomem_job job{};
    template_job.run([&](const isomem_job& copied) { job = copied; });
    job.world = &world;
    expect_error(failure_of([&] { body(job); }), ISOMEM_OK, {});
    std::fflush(nullptr);
    _exit(::testing::Test::HasFailure() ? 1 : 0);
  }

  static isomem_status gather(void* context, const void* mine, void* all, size_t bytes,
                              isomem_error*) {
    const auto& self = *static_cast<ProcessJob*>(context);
    std::memcpy(self.shared_->records + self.rank_ * bytes, mine, bytes);
    pthread_barrier_wait(&self.shared_->barrier);
    std::memcpy(all, self.shared_->records, self.pes_.size() * bytes);
    pthread_barrier_wait(&self.shared_->barrier);
    return ISOMEM_OK;
  }

  std::vector<int32_t> pes_;
  SharedState* shared_;
  int32_t rank_ = 0;
};

}  // namespace isomem::heap
