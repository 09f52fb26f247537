#include "membership.hpp"

#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <isomem/support/agreement.hpp>
#include <isomem/support/pe_names.hpp>
#include <map>

namespace isomem::runtime {
namespace {

struct Introduction {
  uint64_t release;
  uint64_t settings;
  uint64_t settings_bytes;
  Place place;
  std::array<uint8_t, ISOMEM_SECRET_BYTES> secret;  // PE 0's counts.
};

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  return line;
}

// Collective. Only now do the settings travel in full.
[[noreturn]] void refuse_settings(const isomem_group& world, std::string mine, size_t bytes,
                                  size_t odd_pe) {
  mine.resize(bytes);
  std::string all(bytes * world.count, '\0');
  support::check(world.allgather, world.context, mine.data(), all.data(), bytes);
  std::string_view first = all.c_str();
  std::string_view odd = all.c_str() + odd_pe * bytes;
  std::string text;
  while (!first.empty() || !odd.empty()) {
    const std::string expected(take_line(first));
    const std::string found(take_line(odd));
    if (expected == found) continue;
    text.append("PE 0 has ").append(expected).append(", but ").append(support::pe_name(odd_pe));
    text.append(" has ").append(found).append("; ");
  }
  throw support::Error(ISOMEM_ERROR_SYMMETRY, text + "such settings must be equal on all PEs");
}

void require_equal_settings(const isomem_group& world, const std::vector<Introduction>& all,
                            const std::string& mine) {
  for (size_t pe = 1; pe < all.size(); ++pe) {
    if (all[pe].release != all[0].release) {
      throw support::Error(ISOMEM_ERROR_VERSION, "PE 0 and " + support::pe_name(pe) +
                                                     " run different releases of Isomem");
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
    return static_cast<PeerStops*>(context)->is_stopped(pe, Clock::now());
  };
  const std::string settings = services.agreed_settings();
  Introduction mine{.release = fingerprint(ISOMEM_PROJECT_VERSION),
                    .settings = fingerprint(settings),
                    .settings_bytes = settings.size(),
                    .place = {identify_host(services.table()), getpid()}};
  support::all_or_none(world, [&] {
    services.check();
    if (world.rank == 0 && getentropy(mine.secret.data(), mine.secret.size()) != 0) {
      throw support::system_error("getentropy");
    }
  });
  const std::vector<Introduction> all = support::allgather(world, mine);
  require_equal_settings(world, all, settings);
  std::ranges::copy(all[0].secret, job.secret);

  std::map<uint64_t, int32_t> first_on_host;
  for (const Introduction& pe : all) {
    const auto rank = static_cast<int32_t>(places.size());
    places.push_back(pe.place);
    nodes.push_back(first_on_host.try_emplace(pe.place.host.node, rank).first->second);
    if (pe.place.host.node != mine.place.host.node) continue;
    if (rank == world.rank) node_rank = node_size;
    ++node_size;
  }
}

}  // namespace isomem::runtime
