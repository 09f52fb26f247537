// A private CUDA MPS daemon, which lets the kernels of several PEs run on one GPU at once.
#pragma once

#include "options.hpp"
#include "process.hpp"

namespace isomem::run {

class Mps {
 public:
  // Decides whether the job needs a daemon, and chooses its folder.
  Mps(const Options& options, const InheritedState& inherited);

  // Starts the daemon and points `environment` at it. If it cannot start, this only warns.
  void start(Environment& environment);
  void stop();

  // Call it after the daemon has ended. Both of shmem-run's processes do, as either may be killed.
  void remove_folder() const;

 private:
  void launch_daemon();
  // Runs nvidia-cuda-mps-control, and throws with its output if it fails.
  void control(std::vector<std::string> arguments, const std::string& input) const;

  const InheritedState& inherited_;
  int pes_per_gpu_ = 0;
  // Each virtual GPU reports only its share of the SMs. MPS's thread percentage is then left unset,
  // because it would confine several PEs to the same SMs.
  bool shares_by_sm_count_ = false;
  std::string folder_;  // Empty if no daemon is needed.
  bool running_ = false;
};

}  // namespace isomem::run
