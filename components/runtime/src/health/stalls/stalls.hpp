// Finds out what every PE is doing, and sees to it that a job reports each stall once.
#pragma once

#include <functional>
#include <list>

#include "health/control/control_plane.hpp"
#include "health/liveness.hpp"
#include "health/stalls/stall_report.hpp"

namespace isomem::runtime {

class Stalls {
 public:
  // `last_call` is written by the program's threads.
  Stalls(const isomem_services& services, Links& links, const Roll& roll,
         const char* const* last_call);

  // From now on a report also names the ways in which CUDA can hold work back.
  void note_gpu(bool shares_by_mps);

  std::chrono::duration<double> timeout() const { return timeout_; }
  void record(const Wait& wait);
  // For any thread, once the PE has left the job. True if the wait has outlasted NVSHMEM_TIMEOUT.
  bool report_alone(const Wait& wait) const;
  void hear(const Note& note);
  // True if a wait has outlasted NVSHMEM_TIMEOUT, and the report is out.
  bool advance(Clock::time_point now);

  // `done` gets a line for each PE, in a later advance().
  void inspect(std::function<void(const std::string&)> done);

 private:
  using Standings = std::vector<Standing>;

  struct Survey {
    uint64_t id;
    Clock::time_point deadline;
    Standings standings;
    std::function<void(const Standings&)> done;
  };
  // The stall that this PE means to report, unless another does so first.
  struct Intent {
    Wait wait;
    bool fatal;
    Clock::time_point due;
    uint64_t survey = 0;  // Zero until the question is out.
  };

  Standing own_standing(const Note& question);
  uint64_t ask(Note question, std::function<void(const Standings&)> done);
  bool is_answered(const Survey& survey) const;
  void give_way_to(const Note& question);
  void report(const Standings& standings);
  void mark_reported();

  const isomem_services& services_;
  Links& links_;
  const Roll& roll_;
  const char* const* last_call_;
  std::chrono::duration<double> stall_after_;
  std::chrono::duration<double> timeout_;
  std::optional<CudaSetup> cuda_;
  Waits waits_;
  std::optional<Intent> intent_;
  std::list<Survey> surveys_;
  uint64_t last_survey_ = 0;
  bool timed_out_ = false;
};

}  // namespace isomem::runtime
