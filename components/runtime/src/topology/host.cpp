#include "topology/host.hpp"

#include <fmt/core.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <isomem/support/host_name.hpp>
#include <isomem/support/services.hpp>

#include "settings/text.hpp"

namespace isomem::runtime {
namespace {

// Linux numbers namespaces with 32 bits.
uint32_t namespace_id(const char* path) {
  struct stat status {};
  return stat(path, &status) == 0 ? static_cast<uint32_t>(status.st_ino) : 0;
}

}  // namespace

uint64_t fingerprint(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  for (const unsigned char byte : text) hash = (hash ^ byte) * 0x100000001b3;
  return hash != 0 ? hash : 1;
}

HostIdentity identify_host(const isomem_services& services) {
  const std::string machine = support::machine_name();
  const std::string name =
      support::setting(services, "NVSHMEM_NODE_NAME").value_or(support::host_name());
  // Descriptors travel over abstract sockets, which belong to a network namespace.
  return {.node = fingerprint(
              fmt::format("{}\n{}\n{}", name, machine, namespace_id("/proc/self/ns/net"))),
          .machine = fingerprint(machine),
          .pid_namespace = namespace_id("/proc/self/ns/pid")};
}

bool program_has_one_thread() {
  constexpr const char* kOwnThreads =
      "isomem-ibgda isomem-monitor isomem-profile isomem-proxy isomem-uid";
  int threads = 0;
  std::error_code unreadable;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task", unreadable)) {
    std::string name;
    std::getline(std::ifstream(task.path() / "comm"), name);
    if (!text::is_listed(name, kOwnThreads) && ++threads > 1) return false;
  }
  return threads == 1;
}

CoreSet allowed_cores() {
  cpu_set_t allowed;
  CoreSet cores;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return cores.set();
  for (size_t core = 0; core < cores.size(); ++core) cores[core] = CPU_ISSET(core, &allowed);
  return cores;
}

}  // namespace isomem::runtime
