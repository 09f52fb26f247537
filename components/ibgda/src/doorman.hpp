// The host's thread beside the queues. It reports failed requests, for which nobody may be waiting,
// and rings the doorbells that their users cannot.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>

#include "queue_bank.hpp"
#include "queue_view.hpp"

namespace isomem::ibgda {

class Doorman {
 public:
  using Report = std::function<void(int32_t pe, const std::string& failure)>;

  // From any thread, before the first request on these queues.
  void add(const QueueBank& bank);

  // Until the thread starts, its maker may do its work.
  bool ring();
  void look_for_failures(const Report& report);
  void start(Report report);

 private:
  struct Door {
    QueueView queue;
    int32_t pe;
    bool needs_ringing;
    uint16_t rung = 0;
  };

  void admit_arrivals();
  void run(const std::stop_token& stop, const Report& report);

  std::mutex mutex_;
  std::vector<Door> arrivals_;
  std::atomic<bool> has_arrivals_ = false;
  std::vector<Door> to_ring_;
  std::vector<Door> to_watch_;
  std::jthread thread_;
};

}  // namespace isomem::ibgda
