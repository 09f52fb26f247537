#include "output/hints.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>
#include <map>
#include <optional>

#include "output/number_text.hpp"

namespace isomem::profile {
namespace {

using Hint = std::optional<Note>;

// Applies if many of the network's messages of one kind are tiny, and they are the majority.
Hint tiny_network_messages(const Summary& summary, int kind, const char* noun, const char* advice) {
  constexpr int kLargestTinyClass = 8;
  constexpr uint64_t kMany = 1000;
  uint64_t tiny = 0;
  uint64_t all = 0;
  for (int size = 0; size < ISOMEM_SIZE_CLASSES; ++size) {
    all += summary.network_sizes[kind][size].calls;
    if (size == kLargestTinyClass) tiny = all;
  }
  if (tiny < kMany || 2 * tiny < all) return std::nullopt;
  return Note{fmt::format("Many tiny {}s over the network", noun),
              fmt::format("{} of at most {} crossed the network, which is {} of all that did. {}",
                          counted(tiny, noun), bytes_text(1 << kLargestTinyClass),
                          percent_text(tiny, all), advice)};
}

Hint misaligned_copies(const Summary& summary) {
  std::vector<std::string> counts;
  uint64_t bytes = 0;
  for (int form = 0; form < kForms; ++form) {
    const Tally& tally = summary.misaligned[form];
    if (tally.calls == 0) continue;
    counts.push_back(counted(tally.calls, fmt::format("{} call", form_name(form))));
    bytes += tally.bytes;
  }
  if (counts.empty()) return std::nullopt;
  return Note{
      "Misaligned bulk copies",
      fmt::format("{} moved {} in copies of {} or more that were not aligned. A kernel then uses "
                  "narrower accesses, and a CPU slows down a little. Make both addresses and the "
                  "size multiples of 16 bytes.",
                  fmt::join(counts, " and "), bytes_text(bytes), bytes_text(ISOMEM_BULK_BYTES))};
}

Hint no_mps(const Run& run) {
  if (run.records[0].header.gpu_sharing != ISOMEM_GPU_TIME_SLICED) return std::nullopt;
  return Note{"PEs share a GPU with no MPS",
              "Their kernels take turns, so each wait for a peer can cost a time slice of "
              "milliseconds. Start an MPS daemon, as shmem-run does unless it is given --no-mps, "
              "or give each PE its own GPU."};
}

template <class Key>
std::pair<Key, int64_t> largest_of(const std::map<Key, int64_t>& times) {
  return *std::ranges::max_element(times, {}, [](const auto& entry) { return entry.second; });
}

// A PE's waits deserve a hint from this long on. The GPUs' traced time may be a tiny part of the
// job.
int64_t notable_wait_ns(const Summary& summary, Processor processor) {
  constexpr int64_t kLeastNs = 1'000'000;
  return std::max(
      {kLeastNs, summary.work[processor].length() / 10, summary.work[kCpu].length() / 100});
}

std::string waiter_text(const Summary& summary, Processor processor, int pe, int64_t waited) {
  const int64_t traced = summary.work[processor].length();
  return fmt::format("PE {} waited {}, which is {} of the traced time{}.", pe, time_text(waited),
                     percent_text(std::min(waited, traced), traced),
                     processor == kGpu ? " on the GPUs" : "");
}

// Applies if the others wait for one PE far more than for any other, and that costs one of them a
// tenth of its time.
Hint late_pe(const Summary& summary, Processor processor) {
  const Period& work = summary.work[processor];
  const auto times_by = [&](auto key_of, std::optional<int> culprit) {
    std::map<decltype(key_of(Wait{})), int64_t> times;
    for (const Wait& wait : summary.waits) {
      if (wait.processor != processor || wait.culprit == Wait::kNobody) continue;
      if (!culprit || wait.culprit == culprit) times[key_of(wait)] += work.overlap(wait);
    }
    return times;
  };
  auto caused = times_by([](const Wait& wait) { return wait.culprit; }, std::nullopt);
  if (caused.empty()) return std::nullopt;
  const auto [culprit, total] = largest_of(caused);
  caused[culprit] = 0;
  const auto [waiter, longest] =
      largest_of(times_by([](const Wait& wait) { return wait.pe; }, culprit));
  if (longest < notable_wait_ns(summary, processor) || 3 * largest_of(caused).second > total) {
    return std::nullopt;
  }

  const auto call_of = [](const Wait& wait) { return std::string_view(wait.call->text); };
  std::string text = fmt::format("The other PEs waited {} for it in all, above all in {}. {} ",
                                 time_text(total), largest_of(times_by(call_of, culprit)).first,
                                 waiter_text(summary, processor, waiter, longest));
  if (const PeSummary& pe = summary.pes[culprit]; 4 * pe.times_last > pe.collectives) {
    text += fmt::format("It arrived last at {} of its {}. ", exact_count(pe.times_last),
                        counted(pe.collectives, "collective"));
  }
  return Note{fmt::format("PE {} holds the others up", culprit),
              text + "See in the trace what it does meanwhile, and spread that work."};
}

Hint unknown_peers(const Run& run, const Summary& summary, Processor processor) {
  std::map<int, int64_t> by_pe;
  std::map<std::string_view, int64_t> by_call;
  for (const Record& record : run.records) by_pe[record.header.pe] = 0;
  for (const Wait& wait : summary.waits) {
    if (wait.processor != processor || wait.peer != Wait::kNobody || wait.is_for_network) continue;
    const int64_t time = summary.work[processor].overlap(wait);
    by_pe[wait.pe] += time;
    by_call[wait.call->text] += time;
  }
  const auto [waiter, longest] = largest_of(by_pe);
  if (by_pe.size() < 2 || longest < notable_wait_ns(summary, processor)) return std::nullopt;
  const auto [least_waiter, shortest] =
      *std::ranges::min_element(by_pe, {}, [](const auto& entry) { return entry.second; });
  return Note{
      "Long waits for unknown PEs",
      fmt::format("The profile cannot tell who ended some waits, above all in {}. In those, "
                  "{} PE {} waited least, {}. A PE that waits far less than the others is "
                  "usually the one that holds them up.",
                  largest_of(by_call).first, waiter_text(summary, processor, waiter, longest),
                  least_waiter, time_text(shortest))};
}

Hint long_waits(const Run& run, const Summary& summary, Processor processor) {
  const Hint late = late_pe(summary, processor);
  return late ? late : unknown_peers(run, summary, processor);
}

Hint busy_receiver(const Run& run, const Summary& summary) {
  constexpr uint64_t kMinBytes = 16 << 20;
  constexpr uint64_t kTimesTheMean = 4;
  const PeSummary& pe = *std::ranges::max_element(summary.pes, {}, &PeSummary::received_bytes);
  uint64_t all = 0;
  for (const PeSummary& any : summary.pes) all += any.received_bytes;
  if (pe.received_bytes < std::max(kMinBytes, kTimesTheMean * (all / run.pes) + 1)) {
    return std::nullopt;
  }
  return Note{fmt::format("PE {} receives much of the data", &pe - summary.pes.data()),
              fmt::format("It received {}, which is {} of all puts and gets. Its links may limit "
                          "the speed of the whole job.",
                          bytes_text(pe.received_bytes), percent_text(pe.received_bytes, all))};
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
    for (const CallTotals& totals : record.names) {
      if (totals.open_calls == 0) continue;
      std::vector<int>& pes = callers[totals.text];
      if (pes.empty() || pes.back() != record.header.pe) pes.push_back(record.header.pe);
    }
  }
  std::string text;
  for (const auto& [name, pes] : callers) {
    text += fmt::format(" {} {} in {}.", pes_text(pes), pes.size() == 1 ? "was" : "were", name);
  }
  return text;
}

}  // namespace

std::vector<Note> find_hints(const Run& run, const Summary& summary) {
  std::vector<Note> hints;
  for (const Hint& hint :
       {no_mps(run), long_waits(run, summary, kGpu), long_waits(run, summary, kCpu),
        tiny_network_messages(summary, ISOMEM_TRAFFIC_PUT, "put",
                              "A small message costs about the same whatever its size. Collect a "
                              "peer's values in a buffer, and send that with one put."),
        tiny_network_messages(summary, ISOMEM_TRAFFIC_GET, "get",
                              "Each blocking get waits for a round trip. Get whole ranges, use "
                              "the _nbi forms with one quiet, or have the owner put the data."),
        misaligned_copies(summary), busy_receiver(run, summary)}) {
    if (hint && (hints.empty() || hints.back().title != hint->title)) hints.push_back(*hint);
  }
  return hints;
}

std::vector<Note> find_omissions(const Run& run) {
  std::vector<Note> omissions;
  if (const uint64_t dropped = run.dropped_events()) {
    omissions.push_back({fmt::format("{} dropped", counted(dropped, "event")),
                         "The trace, the timelines and the figures on who waited for whom cover "
                         "only the start of the run. Traffic, replays and the time in each call "
                         "cover all of it. NVSHMEM_PROFILE_EVENTS raises the limit."});
  }
  if (const uint64_t lost = sum_of(run, &Header::lost_log_entries)) {
    omissions.push_back({"The GPUs logged more than the hosts could read",
                         fmt::format("The totals lack {} on the GPU. A PE's trace has nothing from "
                                     "its GPU after the first of them.",
                                     counted(lost, "event"))});
  }
  const auto waits_after_last_write = [&](const Event& event) {
    return event.flag_bytes != 0 && !event.has(Event::kHasPeer) && event.end >= run.writes_end;
  };
  if (std::ranges::any_of(run.records, [&](const Record& record) {
        return std::ranges::any_of(record.events, waits_after_last_write);
      })) {
    omissions.push_back(
        {fmt::format("Signals were dropped after {}",
                     time_text(std::max<int64_t>(run.writes_end, 0))),
         "The peer of a later wait on a variable is known only if a single PE had been writing to "
         "that. NVSHMEM_PROFILE_EVENTS raises the limit."});
  }
  const auto missing = pes_that(run, [](const Record* record) { return record == nullptr; });
  if (!missing.empty()) {
    omissions.push_back(
        {fmt::format("Nothing from {}", pes_text(missing)),
         "A PE that does not share PE 0's folder sends its part only in nvshmem_finalize."});
  }
  const auto killed = pes_that(
      run, [](const Record* record) { return record != nullptr && record->header.ending == 0; });
  if (!killed.empty()) {
    omissions.push_back(
        {"The job was cut short",
         fmt::format("{} did not end normally.{}", pes_text(killed), unfinished_calls(run))});
  }
  const auto unread = pes_that(run, [](const Record* record) {
    return record != nullptr && record->header.kernels_are_unread != 0;
  });
  if (!unread.empty()) {
    omissions.push_back(
        {fmt::format("Kernels' traffic is missing for {}", pes_text(unread)),
         "It is read from the GPU in nvshmem_finalize, or at exit if CUDA still works. So are "
         "kernels' signals, and the last wait in each function."});
  }
  if (run.records[0].header.gpu_is_ignored != 0) {
    omissions.push_back(
        {"Only the host's side was recorded",
         "With NVSHMEM_PROFILE_GPU=0, kernels and replays of graphs are not counted, and streams "
         "are not timed."});
  }
  if (const uint64_t untimed = sum_of(run, &Header::untimed_stream_calls)) {
    omissions.push_back({fmt::format("{} not timed on the GPU", counted(untimed, "stream call")),
                         "They had not finished when the job ended, or their log was lost."});
  }
  return omissions;
}

}  // namespace isomem::profile
