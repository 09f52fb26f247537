#include "membership.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <isomem/support/agreement.hpp>
#include <isomem/support/fail.hpp>
#include <isomem/support/handshake.hpp>
#include <isomem/support/text.hpp>
#include <map>

namespace isomem::runtime {
namespace {

struct JoinRecord {
  uint64_t release;
  uint64_t settings;
  uint64_t settings_bytes;
  Location location;
  std::array<uint8_t, ISOMEM_SECRET_BYTES> secret;  // Only PE 0's is used.
};

// Collective. PEs normally exchange only a hash, so this gathers the full text for the message.
[[noreturn]] void refuse_settings(const isomem_group& world, std::string mine, size_t bytes,
                                  size_t other_pe) {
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

void require_equal_settings(const isomem_group& world, const std::vector<JoinRecord>& all,
                            const std::string& mine) {
  for (size_t pe = 1; pe < all.size(); ++pe) {
    if (all[pe].release != all[0].release) {
      support::fail(ISOMEM_ERROR_VERSION, "PE 0 and PE {} run different releases of Isomem", pe);
    }
    if (all[pe].settings == all[0].settings) continue;
    refuse_settings(world, mine, std::max(all[0].settings_bytes, all[pe].settings_bytes) + 1, pe);
  }
}

}  // namespace

Membership::Membership(const Services& services, const isomem_group& world)
    : stops(world.count),
      job{.size = sizeof job, .services = &services.table(), .world = &world, .context = &stops} {
  job.is_stopped = [](void* context, int32_t pe) -> int {
    return static_cast<StopDetector*>(context)->is_stopped(pe, Clock::now());
  };
  const std::string settings = services.agreed_settings();
  JoinRecord mine{.release = fingerprint(ISOMEM_PROJECT_VERSION),
                  .settings = fingerprint(settings),
                  .settings_bytes = settings.size(),
                  .location = {identify_host(services.table()), getpid()}};
  support::all_or_none(world, [&] {
    services.check();
    if (world.rank == 0) mine.secret = support::random_value<decltype(mine.secret)>();
  });
  const std::vector<JoinRecord> all = support::allgather(world, mine);
  require_equal_settings(world, all, settings);
  std::ranges::copy(all[0].secret, job.secret);

  std::map<uint64_t, int32_t> first_on_host;
  for (const JoinRecord& pe : all) {
    const auto rank = static_cast<int32_t>(locations.size());
    locations.push_back(pe.location);
    nodes.push_back(first_on_host.try_emplace(pe.location.host.node, rank).first->second);
    if (pe.location.host.node != mine.location.host.node) continue;
    if (rank == world.rank) node_rank = node_size;
    ++node_size;
  }
}

}  // namespace isomem::runtime
