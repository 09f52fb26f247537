#include "hints.hpp"

#include <algorithm>
#include <map>
#include <optional>

#include "wording.hpp"

namespace isomem::profile {
namespace {

using Diagnostic = std::optional<Remark>;

// The network's messages of one kind that are tiny, if they are many, and most of that kind.
std::optional<std::string> tiny_network_messages(const Summary& summary, int kind,
                                                 const char* noun) {
  constexpr int kLargestTinyClass = 8;
  constexpr uint64_t kMany = 1000;
  uint64_t tiny = 0;
  uint64_t all = 0;
  for (int size = 0; size < ISOMEM_SIZE_CLASSES; ++size) {
    all += summary.network_sizes[kind][size].calls;
    if (size == kLargestTinyClass) tiny = all;
  }
  if (tiny < kMany || 2 * tiny < all) return std::nullopt;
  return counted(tiny, noun) + " of at most " + bytes_text(1 << kLargestTinyClass) +
         " crossed the network, " + percent_text(tiny, all) + " of those that did. ";
}

Diagnostic tiny_puts(const Run&, const Summary& summary) {
  const auto found = tiny_network_messages(summary, ISOMEM_TRAFFIC_PUT, "put");
  if (!found) return std::nullopt;
  return Remark{"Many tiny puts over the network",
                *found +
                    "A message costs about the same whatever it carries. Collect a peer's values "
                    "in a buffer, and send that with one put."};
}

Diagnostic tiny_gets(const Run&, const Summary& summary) {
  const auto found = tiny_network_messages(summary, ISOMEM_TRAFFIC_GET, "get");
  if (!found) return std::nullopt;
  return Remark{"Many tiny gets over the network",
                *found +
                    "Each blocking one waits for a round trip. Get whole ranges, use the _nbi "
                    "forms with one quiet, or have the owner put the data."};
}

Diagnostic misaligned_copies(const Run&, const Summary& summary) {
  std::string counts;
  uint64_t bytes = 0;
  for (int form = 0; form < kForms; ++form) {
    const Tally& tally = summary.misaligned[form];
    if (tally.calls == 0) continue;
    counts.append(counts.empty() ? "" : " and ")
        .append(counted(tally.calls, (form_name(form) + std::string(" call")).c_str()));
    bytes += tally.bytes;
  }
  if (counts.empty()) return std::nullopt;
  return Remark{"Misaligned bulk copies",
                counts + " moved " + bytes_text(bytes) + " in copies of " +
                    bytes_text(ISOMEM_BULK_BYTES) +
                    " or more that were not aligned. A kernel then uses narrower accesses; a CPU "
                    "loses less. Make both addresses and the size multiples of 16 bytes."};
}

Diagnostic no_mps(const Run& run, const Summary&) {
  if (run.records[0].header.gpu_sharing != ISOMEM_GPU_TIME_SLICED) return std::nullopt;
  return Remark{"PEs share a GPU with no MPS",
                "Their kernels take turns, so each wait for a peer can cost a time slice of "
                "milliseconds. Start an MPS daemon, as shmem-run does unless it is given --no-mps, "
                "or give each PE its own GPU."};
}

Diagnostic late_pe(const Run& run, const Summary& summary) {
  constexpr double kMinShareOfRun = 0.1;
  const PeSummary& pe = *std::ranges::max_element(summary.pes, {}, &PeSummary::waited_for_ns);
  const auto comes_close = [&](const PeSummary& other) {
    return &other != &pe && 3 * other.waited_for_ns > pe.waited_for_ns;
  };
  if (pe.waited_for_ns <= kMinShareOfRun * run.traced_duration ||
      std::ranges::any_of(summary.pes, comes_close)) {
    return std::nullopt;
  }
  return Remark{
      "PE " + std::to_string(&pe - summary.pes.data()) + " holds the others up",
      "It was last into " + exact_count(pe.times_last) + " of its " +
          counted(pe.collectives, "collective") + ", and the others each waited " +
          time_text(pe.waited_for_ns) + " for it in all, " +
          percent_text(pe.waited_for_ns, run.traced_duration) +
          " of the traced time. See in the trace what it does before them, and spread that work."};
}

Diagnostic busy_receiver(const Run& run, const Summary& summary) {
  constexpr uint64_t kMinBytes = 16 << 20;
  constexpr uint64_t kTimesTheMean = 4;
  const PeSummary& pe = *std::ranges::max_element(summary.pes, {}, &PeSummary::received_bytes);
  uint64_t all = 0;
  for (const PeSummary& any : summary.pes) all += any.received_bytes;
  if (pe.received_bytes < std::max(kMinBytes, kTimesTheMean * (all / run.pes) + 1)) {
    return std::nullopt;
  }
  return Remark{"PE " + std::to_string(&pe - summary.pes.data()) + " receives much of the data",
                "It took in " + bytes_text(pe.received_bytes) + ", " +
                    percent_text(pe.received_bytes, all) +
                    " of all puts and gets. Its links may set the pace of the whole job."};
}

template <class Test>
std::vector<int> pes_that(const Run& run, Test test) {
  std::vector<int> pes;
  for (int pe = 0; pe < run.pes; ++pe) {
    if (test(run.record_of(pe))) pes.push_back(pe);
  }
  return pes;
}

uint64_t sum_of(const Run& run, uint64_t Header::*field) {
  uint64_t sum = 0;
  for (const Record& record : run.records) sum += record.header.*field;
  return sum;
}

std::string unfinished_calls(const Run& run) {
  std::map<std::string_view, std::vector<int>> callers;
  for (const Record& record : run.records) {
    for (const Name& name : record.names) {
      if (name.open_calls == 0) continue;
      std::vector<int>& pes = callers[name.text];
      if (pes.empty() || pes.back() != record.header.pe) pes.push_back(record.header.pe);
    }
  }
  std::string text;
  for (const auto& [name, pes] : callers) {
    text.append(" ").append(pes_text(pes)).append(pes.size() == 1 ? " was in " : " were in ");
    text.append(name).append(".");
  }
  return text;
}

}  // namespace

std::vector<Remark> find_hints(const Run& run, const Summary& summary) {
  std::vector<Remark> hints;
  for (const auto find :
       {no_mps, late_pe, tiny_puts, tiny_gets, misaligned_copies, busy_receiver}) {
    if (Diagnostic hint = find(run, summary)) hints.push_back(std::move(*hint));
  }
  return hints;
}

std::vector<Remark> find_gaps(const Run& run) {
  std::vector<Remark> gaps;
  if (const uint64_t dropped = run.dropped_events()) {
    gaps.push_back({counted(dropped, "event") + " dropped",
                    "The trace, who was last and the waits for late PEs cover only the start of "
                    "the run. Traffic and time in calls cover all of it, except for kernels' "
                    "collectives. NVSHMEM_PROFILE_EVENTS raises the limit."});
  }
  if (const auto pes = pes_that(run, [](const Record* record) { return record == nullptr; });
      !pes.empty()) {
    gaps.push_back({"Nothing from " + pes_text(pes),
                    "A PE that does not share PE 0's folder sends its part in nvshmem_finalize."});
  }
  if (const auto pes = pes_that(
          run,
          [](const Record* record) { return record != nullptr && record->header.ending == 0; });
      !pes.empty()) {
    gaps.push_back(
        {"The job was cut short", "It ended under " + pes_text(pes) + "." + unfinished_calls(run)});
  }
  if (const auto pes = pes_that(run,
                                [](const Record* record) {
                                  return record != nullptr &&
                                         record->header.kernels_are_unread != 0;
                                });
      !pes.empty()) {
    gaps.push_back(
        {"Kernels' traffic is missing for " + pes_text(pes),
         "It is read from the GPU in nvshmem_finalize, or at exit if CUDA still works."});
  }
  if (run.records[0].header.leaves_gpu_alone != 0) {
    gaps.push_back({"Only the host's side was recorded",
                    "With NVSHMEM_PROFILE_GPU=0, kernels are not counted and streams not timed."});
  }
  if (const uint64_t captured = sum_of(run, &Header::captured_calls)) {
    gaps.push_back({counted(captured, "call") + " captured in graphs",
                    "Each counts once, however often its graph ran, and has no time on the GPU."});
  }
  if (const uint64_t untimed = sum_of(run, &Header::untimed_stream_calls)) {
    gaps.push_back({counted(untimed, "stream call") + " not timed on the GPU",
                    "Too many were queued at once, or they had not run when the job ended."});
  }
  return gaps;
}

}  // namespace isomem::profile
