// One PE's log. Any thread may write to it, and each message goes out whole.
#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "settings/settings.hpp"

namespace isomem::runtime {

class Log {
 public:
  explicit Log(const Settings& settings);
  Log(const Log&) = delete;
  Log& operator=(const Log&) = delete;
  ~Log();

  void set_pe(int pe) { pe_.store(pe, std::memory_order_relaxed); }

  // `level` is an ISOMEM_LOG_*. Anything graver than a warning is an error, which always reaches
  // standard error.
  void write(int level, std::string_view subsystem, std::string_view message);

  // Whatever the level, for what the user has asked to see.
  void print(std::string_view message);

  // Why NVSHMEM_DEBUG_FILE cannot be used, or empty. The log is then standard error.
  const std::string& problem() const { return problem_; }

 private:
  bool shows(std::string_view subsystem) const;
  void send(int descriptor, std::string_view label, std::string_view message);

  int level_;
  std::vector<std::string> subsystems_;
  bool excludes_subsystems_ = true;
  int descriptor_;
  bool owns_descriptor_ = false;
  std::string problem_;
  std::atomic<int> pe_ = -1;
  std::mutex mutex_;
};

}  // namespace isomem::runtime
