// Tests the log's levels, its subsystem filter and its file.
#include <fstream>
#include <isomem/support/services.hpp>
#include <thread>

#include "helpers.hpp"
#include "loader/services.hpp"

namespace isomem::runtime {
namespace {

const std::string kWarningLine = "isomem: PE 3: warning: w\n";
const std::string kHeapLine = "isomem: PE 3: heap: i\n";
const std::string kTeamLine = "isomem: PE 3: team: t\n";

std::string logged_with(const Environment& environment) {
  Services services(environment);
  services.set_pe(3);
  return stderr_of([&] {
    support::log(services.table(), ISOMEM_LOG_WARN, "init", "w");
    support::log(services.table(), ISOMEM_LOG_INFO, "heap", "i\n");
    support::log(services.table(), ISOMEM_LOG_TRACE, "team", "t");
  });
}

TEST(Log, Levels) {
  EXPECT_EQ(logged_with({}), kWarningLine);
  EXPECT_EQ(logged_with({{"NVSHMEM_DEBUG", "off"}}), "");
  EXPECT_EQ(logged_with({{"NVSHMEM_DEBUG", "VERSION"}}), kWarningLine);
  EXPECT_EQ(logged_with({{"NVSHMEM_DEBUG", "INFO"}}), kWarningLine + kHeapLine);
  EXPECT_EQ(logged_with({{"NVSHMEM_DEBUG", "Trace"}}), kWarningLine + kHeapLine + kTeamLine);
}

TEST(Log, SubsystemsFilterAllButWarnings) {
  const auto only = [](const char* subsystems) {
    return logged_with({{"NVSHMEM_DEBUG", "TRACE"}, {"NVSHMEM_DEBUG_SUBSYS", subsystems}});
  };
  EXPECT_EQ(only("proxy, Team"), kWarningLine + kTeamLine);
  EXPECT_EQ(only("^team"), kWarningLine + kHeapLine);
  EXPECT_EQ(only("MEM"), kWarningLine + kHeapLine);
  EXPECT_EQ(only("ALL"), kWarningLine + kHeapLine + kTeamLine);
}

TEST(Log, AnErrorAlwaysReachesStandardError) {
  const Services services(
      Environment{{"NVSHMEM_DEBUG", "off"}, {"NVSHMEM_DEBUG_FILE", "/dev/null"}});
  EXPECT_EQ(stderr_of([&] { support::log(services.table(), ISOMEM_LOG_WARN - 1, "init", "e"); }),
            "isomem: error: e\n");
}

TEST(Log, ThreadsAppendWholeLinesToTheNamedFile) {
  const ScratchFolder folder;
  const std::string message(5000, 'x');
  const auto write_lines = [&](const Services& services) {
    for (int line = 0; line < 50; ++line)
      support::log(services.table(), ISOMEM_LOG_WARN, "", message);
  };
  for (int init = 0; init < 2; ++init) {
    const Services services(Environment{{"NVSHMEM_DEBUG_FILE", folder.path() + "/%h.%p.%%p.%n%"}});
    const std::jthread other([&] { write_lines(services); });
    write_lines(services);
  }
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  std::ifstream file(folder.path() + "/" + host + "." + std::to_string(getpid()) + ".%p.%n%");
  int lines = 0;
  for (std::string line; std::getline(file, line); ++lines) {
    ASSERT_EQ(line, "isomem: warning: " + message);
  }
  EXPECT_EQ(lines, 200);
}

TEST(Log, AFileThatCannotBeOpenedIsAWarning) {
  const ScratchFolder folder;
  const std::string path = folder.path() + "/missing/log";
  EXPECT_CONTAINS(announcement({{"NVSHMEM_DEBUG_FILE", path}}),
                  "warning: NVSHMEM_DEBUG_FILE: cannot open " + path + ": No such file");
}

}  // namespace
}  // namespace isomem::runtime
