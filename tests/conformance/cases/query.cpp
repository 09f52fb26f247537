// The cases for the queries about PEs, teams, pointers and versions.
#include <fmt/core.h>

#include <cstdlib>

#include "cases/cases.hpp"

namespace conformance {
namespace {

uint64_t int_bits(int value) { return static_cast<uint32_t>(value); }

void expect_numbers(Batch& batch, const Function& f, const std::vector<uint64_t>& numbers) {
  const Buffer out = batch.buffer(local_space(f.form), numbers.size() * sizeof(int));
  batch.call(f, {.dest = out});
  batch.expect(out, pack(numbers, sizeof(int)));
}

void expect_name(Batch& batch, const Function& f) {
  const Buffer out = batch.buffer(local_space(f.form), NVSHMEM_MAX_NAME_LEN);
  batch.ignore(out, NVSHMEM_MAX_NAME_LEN);
  batch.call(f, {.dest = out});
  batch.afterwards([&batch, out] {
    const Bytes bytes = batch.contents(out, NVSHMEM_MAX_NAME_LEN);
    const std::string text(bytes.begin(), bytes.end());
    const size_t end = text.find('\0');
    return end < text.size() && text.find("Isomem") < end ? "" : "the name is not Isomem's";
  });
}

void expect_translations(Batch& batch, const Function& f, const Team& team) {
  for (int pe = 0; pe < pe_count(); ++pe) {
    batch.call(f, {.team = NVSHMEM_TEAM_WORLD, .pe = pe, .other_team = team.handle},
               int_bits(team.rank() < 0 ? -1 : team.rank_of(pe)));
  }
  for (int rank = -1; rank <= team.size(); ++rank) {
    const bool exists = team.rank() >= 0 && rank >= 0 && rank < team.size();
    batch.call(f, {.team = team.handle, .pe = rank, .other_team = NVSHMEM_TEAM_WORLD},
               int_bits(exists ? team.members[rank] : -1));
  }
}

// nvshmem_ptr gives the peer's copy for the members of the shared team, and null for other PEs.
void expect_pointers(Batch& batch, const Function& f) {
  const Buffer mark = batch.holding(Space::kSymmetric, pack({mix(0, my_pe())}));
  for (int pe = 0; pe < pe_count(); ++pe) {
    batch.afterwards([&batch, pe, step = batch.call(f, {.source = mark, .pe = pe}, std::nullopt)] {
      const auto* pointer = reinterpret_cast<const void*>(batch.result(step));
      const bool mapped =
          nvshmem_team_translate_pe(NVSHMEM_TEAM_WORLD, pe, NVSHMEM_TEAM_SHARED) >= 0;
      const bool right = mapped ? pointer != nullptr && unpack(read_bytes(pointer, 8)) == mix(0, pe)
                                : pointer == nullptr;
      return right ? "" : fmt::format("the pointer to PE {} is wrong", pe);
    });
  }
}

// Only a device heap can have a multicast address, and whether it does depends on the machine.
void expect_no_multicast(Batch& batch, const Function& f, const Team& team) {
  // The jobs of tests/nvlink have a device heap too, on the model of the CUDA driver.
  const bool device_heap =
      platform::has_gpu() || std::getenv("CONFORMANCE_PES_PER_RACK") != nullptr;
  const Space space = device_heap ? Space::kPrivate : Space::kSymmetric;
  batch.call(f, {.team = team.handle, .source = batch.buffer(space, 16)}, 0);
}

}  // namespace

void add_query(Batch& batch, const Function& f, const Team& team) {
  batch.begin(f, fmt::format("team {}", team.name));
  const Plan of_team{.team = team.handle};
  switch (f.variant) {
    case Variant::kMyPe: batch.call(f, {}, team.members.at(team.rank())); break;
    case Variant::kPeCount: batch.call(f, {}, team.size()); break;
    case Variant::kTeamRank: batch.call(f, of_team, int_bits(team.rank())); break;
    case Variant::kTeamSize:
      batch.call(f, of_team, int_bits(team.rank() < 0 ? -1 : team.size()));
      break;
    case Variant::kTranslate: return expect_translations(batch, f, team);
    case Variant::kPointer: return expect_pointers(batch, f);
    case Variant::kMulticastPointer: return expect_no_multicast(batch, f, team);
    case Variant::kName: return expect_name(batch, f);
    case Variant::kVersion: return expect_numbers(batch, f, {1, 3});
    case Variant::kVendorVersion: return expect_numbers(batch, f, {3, 9, 1});
    default: fail(fmt::format("{} is not a query", describe(f)));
  }
}

}  // namespace conformance
