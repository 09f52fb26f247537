#include "membership.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <isomem/support/agreement.hpp>
#include <isomem/support/fail.hpp>
#include <isomem/support/text.hpp>
#include <map>

namespace isomem::runtime {
namespace {

// It has a Location's fields without their padding.
struct JoinRecord {
  uint64_t configuration;  // A hash of the release and the settings.
  uint64_t node;
  uint64_t machine;
  uint32_t pid_namespace;
  int32_t pid;
  SecretAgreement::Share share;
};

// Collective. PEs normally exchange only a hash, so this gathers the full text for the message.
[[noreturn]] void refuse_settings(const isomem_group& world, std::string mine, size_t other_pe) {
  const auto releases = support::allgather(world, fingerprint(ISOMEM_PROJECT_VERSION));
  if (releases[other_pe] != releases[0]) {
    support::fail(ISOMEM_ERROR_VERSION, "PE 0 and PE {} run different releases of Isomem",
                  other_pe);
  }
  const size_t bytes = std::ranges::max(support::allgather(world, mine.size())) + 1;
  mine.resize(bytes);
  std::string all(bytes * world.count, '\0');
  support::check(world.allgather, world.context, mine.data(), all.data(), bytes);
  const auto first = support::fields(all.c_str(), '\n');
  const auto other = support::fields(all.c_str() + other_pe * bytes, '\n');
  std::string text;
  for (size_t line = 0; line < std::min(first.size(), other.size()); ++line) {
    if (first[line] == other[line]) continue;
    text += fmt::format("PE 0 has {}, but PE {} has {}; ", first[line], other_pe, other[line]);
  }
  support::fail(ISOMEM_ERROR_SYMMETRY, "{}such settings must be equal on all PEs", text);
}

}  // namespace

Membership::Membership(const Services& services, const isomem_group& world)
    : stops(world.count),
      job{.size = sizeof job, .services = &services.table(), .world = &world, .context = &stops} {
  job.is_stopped = [](void* context, int32_t pe) -> int {
    return static_cast<StopDetector*>(context)->is_stopped(pe, Clock::now());
  };
  SecretAgreement agreement(services.table(), world.rank);
  const auto public_keys = support::gather_or_fail(world, [&]() -> FirstRecord {
    services.check();
    return agreement.make_public_key();
  });
  const std::string settings = services.agreed_settings();
  const HostIdentity host = identify_host(services.table());
  const JoinRecord mine{fingerprint(ISOMEM_PROJECT_VERSION "\n" + settings),
                        host.node,
                        host.machine,
                        host.pid_namespace,
                        getpid(),
                        agreement.make_share(public_keys)};
  const std::vector<JoinRecord> all = support::allgather(world, mine);
  std::vector<SecretAgreement::Share> shares;
  for (const JoinRecord& pe : all) {
    if (pe.configuration != all[0].configuration) refuse_settings(world, settings, shares.size());
    shares.push_back(pe.share);
  }
  std::ranges::copy(agreement.make_secret(shares), job.secret);

  std::map<uint64_t, int32_t> first_on_host;
  for (const JoinRecord& pe : all) {
    const auto rank = static_cast<int32_t>(locations.size());
    locations.push_back({{pe.node, pe.machine, pe.pid_namespace}, pe.pid});
    nodes.push_back(first_on_host.try_emplace(pe.node, rank).first->second);
    if (pe.node != mine.node) continue;
    if (rank == world.rank) node_rank = node_size;
    ++node_size;
  }
}

}  // namespace isomem::runtime
