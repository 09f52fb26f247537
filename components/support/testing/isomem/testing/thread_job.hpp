// A job whose PEs are threads of the test, for testing a component with no launcher.
#pragma once

#include <isomem/abi/services.h>

#include <condition_variable>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace isomem::testing {

// An isomem_group for each of some threads.
class ThreadGroup {
 public:
  explicit ThreadGroup(std::vector<int32_t> pes) : pes_(std::move(pes)), records_(pes_.size()) {
    const auto count = static_cast<int32_t>(pes_.size());
    members_.resize(pes_.size());
    for (int32_t rank = 0; rank < count; ++rank) {
      members_[rank] = {this,
                        {sizeof(isomem_group), &members_[rank], rank, count, pes_.data(), gather}};
    }
  }
  const isomem_group* member(int rank) const { return &members_[rank].group; }

  void barrier() {
    std::unique_lock lock(mutex_);
    const size_t round = arrivals_++ / pes_.size();
    changed_.notify_all();
    changed_.wait(lock, [&] { return arrivals_ / pes_.size() > round; });
  }

 private:
  struct Member {
    ThreadGroup* owner;
    isomem_group group;
  };

  static isomem_status gather(void* context, const void* mine, void* all, size_t bytes,
                              isomem_error*) {
    const Member& member = *static_cast<Member*>(context);
    ThreadGroup& self = *member.owner;
    self.records_[member.group.rank] = mine;
    self.barrier();
    for (size_t rank = 0; rank < self.records_.size(); ++rank) {
      std::memcpy(static_cast<char*>(all) + rank * bytes, self.records_[rank], bytes);
    }
    self.barrier();
    return ISOMEM_OK;
  }

  std::vector<int32_t> pes_;
  std::vector<const void*> records_;
  std::vector<Member> members_;
  std::mutex mutex_;
  std::condition_variable changed_;
  size_t arrivals_ = 0;
};

class ThreadJob {
 public:
  explicit ThreadJob(int pes, std::map<std::string, std::string> settings = {})
      : settings_(std::move(settings)), world_(ranks(pes)) {
    settings_.try_emplace("NVSHMEM_LINK_TIMEOUT", "30");  // Code under test has no defaults.
    for (int pe = 0; pe < pes; ++pe) {
      jobs_.push_back({sizeof(isomem_job), &services_, world_.member(pe), {7, 1, 9, 4}});
    }
  }

  // Runs `body` on every PE at once.
  void run(const std::function<void(const isomem_job&)>& body) {
    std::vector<std::jthread> threads;
    threads.reserve(jobs_.size());
    for (const isomem_job& job : jobs_) threads.emplace_back([&] { body(job); });
  }

  void barrier() { world_.barrier(); }

  std::string log() {
    const std::lock_guard lock(mutex_);
    return log_;
  }

 private:
  static std::vector<int32_t> ranks(int pes) {
    std::vector<int32_t> all(pes);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }

  static void record(void* context, int, const char*, const char* message) {
    auto& self = *static_cast<ThreadJob*>(context);
    const std::lock_guard lock(self.mutex_);
    self.log_ += std::string(message) + "\n";
  }

  static const char* look_up(void* context, const char* name) {
    const auto& settings = static_cast<ThreadJob*>(context)->settings_;
    const auto found = settings.find(name);
    return found == settings.end() ? nullptr : found->second.c_str();
  }

  // Depends on key and message, which is all that tests need. It is not secure.
  static void sign(void*, const void* key, size_t key_bytes, const void* message, size_t bytes,
                   uint8_t* signature) {
    const size_t hash =
        std::hash<std::string>()(std::string(static_cast<const char*>(key), key_bytes) +
                                 std::string(static_cast<const char*>(message), bytes));
    std::memset(signature, 0, ISOMEM_SIGNATURE_BYTES);
    std::memcpy(signature, &hash, sizeof hash);
  }

  std::map<std::string, std::string> settings_;
  isomem_services services_{sizeof(isomem_services), this, record, look_up, sign};
  ThreadGroup world_;
  std::vector<isomem_job> jobs_;
  std::mutex mutex_;
  std::string log_;
};

}  // namespace isomem::testing
