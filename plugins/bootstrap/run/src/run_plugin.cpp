// The bootstrap of a job that shmem-run started.
#include <isomem/plugin/bootstrap/door.hpp>
#include <isomem/plugin/bootstrap/spoke.hpp>

#include <fcntl.h>

namespace isomem::bootstrap {
namespace {

int detect_shmem_run(const isomem_services* services) {
  return services->setting(services->context, kDoorVariable) != nullptr ? kShmemRun : kAbsent;
}

int find_door(const isomem_services& services) {
  const std::string description = support::text_setting(services, kDoorVariable);
  const int door =
      support::parse_number<int>(description.substr(0, description.find(':'))).value_or(-1);
  if (door < 0 || identify_socket(door) != description) {
    throw support::Error(
        ISOMEM_ERROR_INVALID_VALUE,
        "the socket from shmem-run (" + std::string(kDoorVariable) + "=" + description +
            ") is not open in this process: a wrapper must pass it on, and a PE's child "
            "that is a job of its own must not inherit the variable");
  }
  ::fcntl(door, F_SETFD, FD_CLOEXEC);  // Programs that this PE starts are not PEs.
  return door;
}

std::unique_ptr<isomem_bootstrap> open_run(const isomem_bootstrap_args& args) {
  const isomem_services& services = *args.services;
  const auto rank = support::parse_number<int32_t>(support::text_setting(services, kRankVariable));
  const auto count =
      support::parse_number<int32_t>(support::text_setting(services, kCountVariable));
  if (!rank || !count || *rank < 0 || *rank >= *count) {
    throw support::Error(ISOMEM_ERROR_INVALID_VALUE, "shmem-run did not start this process");
  }
  Patience patience(services);
  patience.begin(kOpening);

  auto [ours, theirs] = socket_pair();
  Knock::send(find_door(services), Descriptor(std::move(theirs)));
  auto spoke = std::make_unique<Spoke>(std::move(ours), *rank, *count, "shmem-run", patience);
  const char here = 1;
  std::vector<char> all(*count);
  spoke->meet(&here, all.data(), sizeof here);
  return spoke;
}

}  // namespace
}  // namespace isomem::bootstrap

const isomem_bootstrap_plugin* isomem_bootstrap_entry() {
  using namespace isomem::bootstrap;
  static constexpr isomem_bootstrap_plugin kTable =
      make_table<open_run>("run", "Jobs that shmem-run starts", detect_shmem_run);
  return &kTable;
}
