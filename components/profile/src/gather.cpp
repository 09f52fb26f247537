#include "gather.hpp"

#include <algorithm>
#include <isomem/support/agreement.hpp>

namespace isomem::profile {
namespace {

// A group has only an allgather, so every member holds this much at a time.
constexpr size_t kRoundBytes = 4 << 20;

// A mapped file that another machine is writing may not read the same here, so that is sent too.
bool must_send(const isomem_group& world, const Folder& folder, uint64_t machine_id) {
  const std::vector<uint64_t> machines = support::allgather(world, machine_id);
  bool sends = false;
  for (int first = 0; first < world.count; first += 64) {
    uint64_t wanted = 0;
    for (int pe = first; world.rank == 0 && pe < std::min(first + 64, world.count); ++pe) {
      wanted |= uint64_t{machines[pe] != machine_id || !folder.has_journal(pe)} << pe % 64;
    }
    wanted = support::allgather(world, wanted)[0];
    if (world.rank / 64 == first / 64) sends = (wanted >> world.rank % 64 & 1) != 0;
  }
  return sends;
}

}  // namespace

std::vector<Record> gather_records(const isomem_group& world, const Folder& folder,
                                   const JournalMemory& own) {
  std::string mine;
  if (must_send(world, folder, own.journal().header->machine_id)) {
    mine = Record::parse(own.bytes()).serialize();
  }
  const std::vector<size_t> sizes = support::allgather(world, mine.size());
  const size_t longest = std::ranges::max(sizes);
  const size_t piece = std::min(longest, kRoundBytes / world.count / 8 * 8);
  mine.resize(longest + piece);

  std::vector<std::string> texts(world.rank == 0 ? world.count : 0);
  std::string pieces(piece * world.count, '\0');
  for (size_t at = 0; at < longest; at += piece) {
    support::check(world.allgather, world.context, mine.data() + at, pieces.data(), piece);
    for (size_t pe = 0; pe < texts.size(); ++pe) {
      texts[pe].append(pieces, pe * piece, std::min(piece, sizes[pe] - texts[pe].size()));
    }
  }

  std::vector<Record> records;
  for (std::string& text : texts) {
    if (!text.empty()) records.push_back(Record::parse(std::exchange(text, {})));
  }
  return records;
}

}  // namespace isomem::profile
