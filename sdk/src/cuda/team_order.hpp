// Keeps each team's collectives in their order of issue, whichever streams they are on.
//
// An event follows every collective. Recording it only when the stream changes would be too late:
// the stream may have been destroyed, or hold later work that waits for the next collective.
#pragma once

#include <functional>
#include <isomem/support/cuda/context.hpp>
#include <list>
#include <map>
#include <mutex>
#include <optional>

namespace isomem::sdk {

class TeamOrder {
 public:
  explicit TeamOrder(void* context) : context_(context) {}

  void enqueue_in_team_order(int team, CUstream stream, const std::function<void()>& queue);
  void wait_for(int team);
  void finish_and_forget(int team);

 private:
  // A team's last collective, either in one graph capture or outside all.
  class Last {
   public:
    Last(void* context, uint64_t capture);
    Last(const Last&) = delete;
    Last& operator=(const Last&) = delete;
    ~Last();

    uint64_t capture() const { return capture_; }
    // `identity` tells streams apart.
    void hold_back(CUstream stream, uint64_t identity) const;
    void record(CUstream stream, uint64_t identity);
    void wait();

   private:
    support::CudaContext context_;
    uint64_t capture_;
    CUevent event_ = nullptr;
    std::optional<uint64_t> stream_;  // Empty if it is known to be over.
  };

  struct Turns {
    std::mutex mutex;
    std::optional<Last> outside_captures;
    std::list<Last> in_captures;  // The latest first.
  };

  Turns* find(int team);
  Last& last_in(Turns& turns, uint64_t capture) const;

  support::CudaContext context_;
  std::mutex mutex_;
  std::map<int, Turns> teams_;
};

}  // namespace isomem::sdk
