#include "topology/mapping_trial.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <isomem/support/agreement.hpp>
#include <isomem/support/services.hpp>
#include <isomem/support/signature.hpp>
#include <map>

namespace isomem::runtime {
namespace {

// A later one explains an earlier one: a peer that cannot map this PE also stores nothing here.
enum class Trouble : uint8_t { kNone, kLostWord, kRefused, kNoAccess, kPeerLimit };

// One PE's result of a trial.
struct Outcome {
  int16_t peer = 0;  // With which it had its worst trouble.
  Trouble trouble = Trouble::kNone;
  bool native_atomics = true;
};
static_assert(ISOMEM_MAX_PES <= INT16_MAX);

// Each PE has mapped the start of a pool of every peer in its domain. Word i of each belongs to
// member i.
class MappingTrial {
 public:
  // Collective, as are the other public functions.
  MappingTrial(const isomem_job& job, Gpu& gpu, const std::vector<PeRecord>& pes,
               const Topology& topology, const SharedHeap& pages, int attempt)
      : world_(*job.world), gpu_(gpu), pes_(pes), topology_(topology) {
    for (int32_t pe = 0; pe < world_.count; ++pe) {
      if (topology.heap_domains[pe] == topology.heap_domains[world_.rank]) members_.push_back(pe);
    }
    // New memory may hold the words of an earlier trial, or of an earlier job.
    const support::Signature salt = support::sign_text(job, fmt::format("mapping {}", attempt));
    std::memcpy(&salt_, salt.data(), sizeof salt_);

    for (const SharedHeap::Refusal& refusal : pages.refusals()) note_refusal(refusal);
    support::all_or_none(world_, [&] {
      ask_driver();
      store_words(pages);
    });
    outcomes_ = support::gather_or_fail(world_, [&] {
      check_words(pages, Page::kOwn);
      check_words(pages, Page::kPeers);
      return mine_;
    });
  }

  const std::vector<Outcome>& outcomes() const { return outcomes_; }

  // What went wrong on `pe`.
  std::string describe(int32_t pe) const {
    const int32_t peer = outcomes_[pe].peer;
    switch (outcomes_[pe].trouble) {
      case Trouble::kLostWord:
        return fmt::format(
            "the driver offers peer access, but a word between the GPUs of PE {} and PE {} was "
            "lost",
            pe, peer);
      case Trouble::kNoAccess:
        return fmt::format("the GPUs of PE {} and PE {} have no peer access", pe, peer);
      case Trouble::kPeerLimit:
        return fmt::format("the GPU of PE {} can map no more peers (the limit is 8 on PCIe)", pe);
      default:
        return fmt::format("PE {} may not map the memory of PE {} ({})", pe, peer,
                           support::allgather(world_, refusal_)[pe].data());
    }
  }

  // Returns the groups into which the domains must be split.
  std::vector<int32_t> split() const {
    const std::vector<int32_t>& domains = topology_.heap_domains;
    std::map<int32_t, size_t> sizes;
    std::vector<size_t> index;
    index.reserve(domains.size());
    for (const int32_t domain : domains) index.push_back(sizes[domain]++);
    const size_t row_bytes = std::ranges::max(index) / 8 + 1;
    std::vector<uint8_t> row(row_bytes);
    for (const auto& [peer, trouble] : troubles_) row[index[peer] / 8] |= 1U << index[peer] % 8;
    std::vector<uint8_t> rows(row_bytes * world_.count);
    support::check(world_.allgather, world_.context, row.data(), rows.data(), row_bytes);

    std::set<int32_t> crowded;
    for (int32_t pe = 0; pe < world_.count; ++pe) {
      if (outcomes_[pe].trouble == Trouble::kPeerLimit) crowded.insert(domains[pe]);
    }
    return split_domains(pes_, domains, crowded, [&](int32_t from, int32_t to) {
      return (rows[from * row_bytes + index[to] / 8] >> index[to] % 8 & 1) != 0;
    });
  }

 private:
  enum class Page { kOwn, kPeers };

  void note_refusal(const SharedHeap::Refusal& refusal) {
    if (troubles_.empty()) refusal.cause.copy(refusal_.data(), refusal_.size() - 1);
    const bool is_limit = refusal.cause.find("CUDA_ERROR_TOO_MANY_PEERS") != std::string::npos;
    note(refusal.pe, is_limit ? Trouble::kPeerLimit : Trouble::kRefused);
  }

  void note(int32_t peer, Trouble trouble) {
    troubles_.emplace(peer, trouble);
    if (trouble > mine_.trouble)
      mine_ = {static_cast<int16_t>(peer), trouble, mine_.native_atomics};
  }

  // A kernel must not touch memory that the driver says it cannot reach, since a fault would ruin
  // the context. NVLink between hosts carries everything.
  void ask_driver() {
    if (topology_.in_fabric[world_.rank]) return;
    for (const int32_t peer : members_) {
      const PeerAccess access = gpu_.access_to(pes_[peer].gpu.id);
      if (access == PeerAccess::kNone) note(peer, Trouble::kNoAccess);
      mine_.native_atomics &= access == PeerAccess::kWithAtomics;
    }
  }

  WordAccess word(WordAccess::Kind kind, const SharedHeap& pages, int32_t owner,
                  int32_t writer) const {
    const auto slot = std::ranges::lower_bound(members_, writer) - members_.begin();
    return {kind, static_cast<uint64_t*>(isomem_heap_address(pages.get(), 0, owner)) + slot};
  }
  uint64_t mark(int32_t owner, int32_t writer) const {
    return salt_ + static_cast<uint64_t>(owner) * world_.count + writer;
  }

  std::vector<int32_t> untroubled() const {
    std::vector<int32_t> peers = members_;
    std::erase_if(peers, [&](int32_t peer) { return troubles_.contains(peer); });
    return peers;
  }

  void store_words(const SharedHeap& pages) {
    std::vector<WordAccess> stores;
    for (const int32_t peer : untroubled()) {
      stores.push_back(word(WordAccess::kStore, pages, peer, world_.rank));
      stores.back().value = mark(peer, world_.rank);
    }
    gpu_.access_words(stores);
  }

  // Loads what each peer has stored. Only the owner's load proves a store: on some virtual machines
  // a writer reads its own words back from a private copy.
  void check_words(const SharedHeap& pages, Page page) {
    const std::vector<int32_t> peers = untroubled();
    const auto owner = [&](int32_t peer) { return page == Page::kOwn ? world_.rank : peer; };
    std::vector<WordAccess> loads;
    loads.reserve(peers.size());
    for (const int32_t peer : peers) {
      loads.push_back(word(WordAccess::kLoad, pages, owner(peer), peer));
    }
    gpu_.access_words(loads);
    for (size_t at = 0; at < peers.size(); ++at) {
      if (loads[at].value != mark(owner(peers[at]), peers[at])) note(peers[at], Trouble::kLostWord);
    }
  }

  const isomem_group& world_;
  Gpu& gpu_;
  const std::vector<PeRecord>& pes_;
  const Topology& topology_;
  std::vector<int32_t> members_;  // Of this PE's domain, in order.
  uint64_t salt_ = 0;
  std::map<int32_t, Trouble> troubles_;  // By peer.
  std::array<char, 128> refusal_{};      // The driver's first.
  Outcome mine_;
  std::vector<Outcome> outcomes_;
};

std::string remedy_for(Trouble trouble, const Topology& topology) {
  switch (trouble) {
    case Trouble::kLostWord: return "Turn off PCIe ACS and the IOMMU, or boot with iommu=pt";
    case Trouble::kNoAccess: return "Choose GPUs that nvidia-smi topo -p2p w shows as OK";
    case Trouble::kPeerLimit: return "Use fewer GPUs of each host";
    default:
      return fmt::format(
          "Let each process open all the job's GPUs on its host: with Slurm, use --gpus-per-node "
          "in "
          "place of --gpus-per-task{}",
          topology.heap_grows ? ""
                              : ". A heap of fixed size also needs one PID namespace for all PEs");
  }
}

bool has_mapped_pair(const Topology& topology) {
  for (int32_t pe = 0; pe < std::ssize(topology.heap_domains); ++pe) {
    if (topology.heap_domains[pe] != pe) return true;
  }
  return false;
}

// Collective. Returns whether the trial has passed. If not, it adds to `limits`.
bool run_trial(const MappingTrial& trial, const Topology& topology, MappingLimits& limits) {
  const std::vector<Outcome>& outcomes = trial.outcomes();
  const auto worst = std::ranges::max_element(outcomes, {}, &Outcome::trouble);
  if (worst->trouble == Trouble::kNone) {
    limits.native_atomics = std::ranges::all_of(outcomes, &Outcome::native_atomics);
    return true;
  }
  // NVML cannot tell whether two hosts share an IMEX domain and channel.
  for (int32_t pe = 0; pe < std::ssize(outcomes); ++pe) {
    if (!topology.in_fabric[pe] || outcomes[pe].trouble == Trouble::kNone) continue;
    limits.fabric_failure = trial.describe(pe);
    return false;
  }
  if (limits.cause.empty()) {
    limits.cause = trial.describe(static_cast<int32_t>(worst - outcomes.begin()));
    limits.remedy = remedy_for(worst->trouble, topology);
  }
  limits.groups = trial.split();
  return false;
}

}  // namespace

// Each failed trial makes some domain smaller, so this ends.
ProvenTopology find_proven_topology(
    const isomem_job& job, Gpu* gpu, const std::vector<PeRecord>& pes,
    const TopologyOptions& options,
    const std::function<isomem_heap_config(const Topology&)>& pool_for) {
  const auto start = std::chrono::steady_clock::now();
  MappingLimits limits;
  for (int attempt = 0;; ++attempt) {
    Topology topology = find_topology(pes, options, limits);
    if (pes[0].heap_memory == ISOMEM_MEMORY_HOST || !has_mapped_pair(topology)) {
      return {std::move(topology)};
    }
    try {
      std::unique_ptr<SharedHeap> pool = SharedHeap::for_trial(pool_for(topology));
      if (run_trial(MappingTrial(job, *gpu, pes, topology, *pool, attempt), topology, limits)) {
        const std::chrono::duration<double, std::milli> taken =
            std::chrono::steady_clock::now() - start;
        support::log(
            *job.services, ISOMEM_LOG_INFO, "topology",
            fmt::format("all mapped peers have exchanged a word, in {:.0f} ms", taken.count()));
        return {find_topology(pes, options, limits), std::move(pool)};
      }
    } catch (const support::Error& failure) {
      const bool has_fabric = std::ranges::count(topology.in_fabric, true) != 0;
      if (!has_fabric || failure.status() == ISOMEM_ERROR_PEER_FAILED) throw;
      limits.fabric_failure = failure.what();
    }
  }
}

}  // namespace isomem::runtime
