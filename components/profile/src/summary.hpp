// The figures that the report shows.
#pragma once

#include <array>

#include "run.hpp"

namespace isomem::profile {

// A chart has room for only so many PEs, so in a large job neighbours share a place.
struct Bins {
  static constexpr int kMax = 64;

  explicit Bins(int all) : pes(all), width((all + kMax - 1) / kMax) {}
  int count() const { return (pes + width - 1) / width; }
  int of(int pe) const { return pe / width; }
  int first(int bin) const { return bin * width; }
  int last(int bin) const { return std::min(first(bin + 1), pes) - 1; }

  int pes;
  int width;
};

// By bin of the sender, then of the receiver.
using Matrix = std::vector<std::vector<uint64_t>>;

// From the quickest to the slowest.
enum Route : uint8_t {
  kUnknown,
  kItself,
  kSameGpu,
  kPeerGpu,
  kFabric,
  kSharedMemory,
  kNetwork,
  kRoutes
};

enum Activity : uint8_t { kInCollectives, kInWaits, kInOrdering, kInTransfers, kActivities };

struct PeSummary {
  std::array<double, kActivities> host_ns{};
  std::array<double, kActivities> gpu_ns{};
  uint64_t received_bytes = 0;
  uint64_t collectives = 0;  // Those whose every member's arrival is known.
  uint64_t times_last = 0;
  // Both are sums over collectives.
  double waited_ns = 0;      // For the last member.
  double waited_for_ns = 0;  // By an average other member, when this PE was last.
};

struct Summary {
  explicit Summary(const Run& run);

  Bins bins;
  // Between different PEs, and from a PE to itself. A get's data goes to the caller.
  Matrix bytes;
  Matrix messages;  // From the caller.
  Matrix collective_bytes;
  Matrix routes;  // The slowest Route of those in a cell.
  std::array<Tally, kRoutes> by_route{};

  std::array<Tally, kForms> by_form{};
  std::array<Tally, kForms> misaligned{};
  SizeTallies sizes{};
  SizeTallies network_sizes{};

  std::vector<PeSummary> pes;
  uint64_t compared_collectives = 0;
  std::vector<Name> calls;  // Over all PEs, with the most time first.
};

// Fills in who was last into collectives, and gives how many it could compare.
uint64_t compare_arrivals(const Run& run, std::vector<PeSummary>& pes);

}  // namespace isomem::profile
