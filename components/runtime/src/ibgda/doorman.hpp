// The host's thread beside the queues. It reports failed requests, for which nobody may be waiting,
// and rings the doorbells that their users cannot.
#pragma once

#include <functional>
#include <thread>

#include "queue_set.hpp"
#include "queue_view.hpp"

namespace isomem::runtime {

class Doorman {
 public:
  using Report = std::function<void(int32_t pe, const std::string& failure)>;

  explicit Doorman(const std::vector<QueueSet*>& sets);

  // Until the thread starts, its maker may do its work.
  bool ring();
  void look_for_failures(const Report& report);
  void start(Report report);

 private:
  struct Door {
    QueueView queue;
    int32_t pe;
    uint16_t rung = 0;
  };

  void run(const std::stop_token& stop, const Report& report);

  std::vector<Door> to_ring_;
  std::vector<Door> to_watch_;
  std::jthread thread_;
};

}  // namespace isomem::runtime
