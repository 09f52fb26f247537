#include "health/control/process_watch.hpp"

#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <charconv>
#include <fstream>

namespace isomem::runtime {
namespace {

// While the parent has not yet collected it, the status is the last field of /proc/PID/stat.
std::optional<int> status_of_zombie(int32_t pid) {
  std::string line;
  std::getline(std::ifstream("/proc/" + std::to_string(pid) + "/stat"), line);
  const size_t name_end = line.rfind(") Z ");
  if (name_end == std::string::npos) return std::nullopt;
  int status = 0;
  const char* end = line.data() + line.size();
  if (std::from_chars(line.data() + line.rfind(' ') + 1, end, status).ptr != end)
    return std::nullopt;
  return status;
}

// PIDFD_GET_INFO, which has the status of a collected process from Linux 6.15 on.
std::optional<int> status_of_collected(int descriptor) {
  constexpr uint64_t kExitInfo = 1 << 3;
  struct {
    uint64_t mask = kExitInfo;
    uint32_t identities[13] = {};
    int32_t exit_code = 0;
  } info;
  if (ioctl(descriptor, _IOWR(0xFF, 11, decltype(info)), &info) != 0) return std::nullopt;
  return (info.mask & kExitInfo) != 0 ? std::optional(info.exit_code) : std::nullopt;
}

}  // namespace

ProcessWatch::ProcessWatch(int32_t pe, int32_t pid)
    : pe_(pe), pid_(pid), process_(static_cast<int>(syscall(SYS_pidfd_open, pid, 0))) {}

std::optional<int> ProcessWatch::wait_status() const {
  const std::optional<int> status = status_of_zombie(pid_);
  return status ? status : status_of_collected(process_.get());
}

Loss ProcessWatch::loss() const {
  const std::optional<int> status = wait_status();
  if (!status) return {pe_, Loss::Kind::kDied, "has died"};
  if (WIFSIGNALED(*status)) {
    const int number = WTERMSIG(*status);
    return {pe_, Loss::Kind::kDied,
            "has died of signal " + std::to_string(number) + " (" + strsignal(number) + ")"};
  }
  if (*status == 0) return {pe_, Loss::Kind::kExited, ""};
  return {pe_, Loss::Kind::kDied, "has died with status " + std::to_string(WEXITSTATUS(*status))};
}

}  // namespace isomem::runtime
