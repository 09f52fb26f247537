// Writes report.html, a single page that loads no other file and runs no script.
#include <fmt/core.h>
#include <algorithm>
#include <ctime>
#include <isomem/support/escape.hpp>
#include <map>
#include <numeric>
#include <ostream>

#include "output/charts.hpp"
#include "output/hints.hpp"
#include "output/number_text.hpp"
#include "output/report_style.hpp"
#include "output/writers.hpp"

namespace isomem::profile {
namespace {

std::string date_text(int64_t wall_ns) {
  const time_t seconds = wall_ns / 1'000'000'000;
  tm parts{};
  char text[64] = "";
  if (localtime_r(&seconds, &parts) != nullptr)
    std::strftime(text, sizeof text, "%F %T %Z", &parts);
  return text;
}

uint64_t total_of(const Matrix& matrix) {
  uint64_t total = 0;
  for (const auto& row : matrix) total = std::accumulate(row.begin(), row.end(), total);
  return total;
}

std::string unless_zero(uint64_t value, Format format) { return value != 0 ? format(value) : "–"; }
std::string count_or_dash(uint64_t count) { return count != 0 ? exact_count(count) : "–"; }

// Every string argument is plain text and is escaped, except for a chart, which is markup.
class Page {
 public:
  Page(std::ostream& out, const Run& run, const Summary& summary)
      : out_(out), run_(run), first_(run.records[0].header), summary_(summary) {
    for (const Record& record : run.records) hosts_[record.header.host].push_back(record.header.pe);
  }

  void write() {
    write_head();
    write_totals();
    write_notes("gap", find_omissions(run_));
    write_hints();
    write_timelines();
    write_traffic();
    write_sizes();
    write_waiting();
    write_waits();
    write_calls();
    write_hosts();
    write_footer();
  }

 private:
  void element(const char* tag, const std::string& text) {
    out_ << fmt::format("<{0}>{1}</{0}>", tag, support::for_html(text));
  }

  void figure(const char* title, const std::string& text, const std::string& chart) {
    out_ << "<figure><figcaption>";
    element("h3", title);
    element("p", text);
    out_ << "</figcaption>\n" << chart << "</figure>\n";
  }

  void row(const char* tag, std::initializer_list<std::string> cells) {
    out_ << "<tr>";
    for (const std::string& cell : cells) element(tag, cell);
    out_ << "</tr>\n";
  }

  void write_head() {
    out_ << R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
)";
    element("title", fmt::format("Profile of {}", first_.command));
    out_ << "\n<style>" << kReportStyle << "</style></head>\n<body><header>";
    element("p", "Isomem profile");
    element("h1", first_.command);
    element("p", fmt::format("{} on {}, started {}", counted(run_.pes, "PE"),
                             counted(hosts_.size(), "host"), date_text(run_.wall_start)));
    out_ << "</header>\n";
  }

  static double mean(double total, uint64_t count) {
    return count != 0 ? total / static_cast<double>(count) : 0;
  }

  void write_totals() {
    const auto tile = [&](const std::string& value, const std::string& meaning) {
      out_ << "<div>";
      element("b", value);
      element("span", meaning);
      out_ << "</div>\n";
    };
    double waited = 0;
    uint64_t arrivals = 0;
    for (const PeSummary& pe : summary_.pes) {
      waited += pe.waited_ns;
      arrivals += pe.collectives;
    }
    const uint64_t messages = total_of(summary_.messages);
    const uint64_t from_kernels = summary_.by_form[kKernel].calls;
    out_ << "<div class=\"tiles\">\n";
    tile(time_text(run_.duration), "from first call to last");
    tile(bytes_text(total_of(summary_.bytes)), "moved point to point");
    tile(short_count(messages),
         from_kernels == 0
             ? "messages"
             : fmt::format("messages, {} from kernels", percent_text(from_kernels, messages)));
    tile(percent_text(summary_.network.calls, messages), "of them over the network");
    tile(time_text(mean(waited, arrivals)),
         run_.dropped_events() == 0 ? "mean wait for late PEs"
                                    : "mean wait for late PEs, in the traced part only");
    uint64_t replays = 0;
    for (const CallTotals& call : summary_.calls) replays += call.replays;
    if (replays != 0) tile(short_count(replays), "stream calls replayed by graphs");
    out_ << "</div>\n";
  }

  void write_notes(const char* style, const std::vector<Note>& notes) {
    for (const Note& note : notes) {
      out_ << fmt::format(R"(<aside class="{}">)", style);
      element("h3", note.title);
      element("p", note.text);
      out_ << "</aside>\n";
    }
  }

  void write_hints() {
    const std::vector<Note> hints = find_hints(run_, summary_);
    element("h2", "Hints");
    if (hints.empty()) element("p", "Nothing stands out.");
    write_notes("hint", hints);
  }

  void write_timelines() {
    for (const Processor processor : {kGpu, kCpu}) {
      const std::string chart = timeline(summary_, processor);
      if (chart.empty()) continue;
      figure(processor == kGpu ? "Who kept the GPUs waiting" : "Who kept the hosts waiting",
             fmt::format("A bar's height is the share of that time spent waiting. A wait for a PE "
                         "that was waiting too goes to the first in the chain. The chart begins {} "
                         "into the trace.",
                         time_text(summary_.work[processor].start)),
             chart);
    }
  }

  std::vector<std::string> route_names() const {
    std::string network = "network";
    if (first_.transport[0] != '\0') network += fmt::format(", by {}", first_.transport);
    if (first_.has_ibgda != 0) network += ", with IBGDA";
    return {"not known",         "itself",        "the same GPU", "peer access between GPUs",
            "multi-node NVLink", "shared memory", network};
  }

  void write_traffic() {
    const Bins& bins = summary_.bins;
    element("h2", "Traffic");
    if (bins.width > 1) element("p", fmt::format("Each row and column has {} PEs.", bins.width));
    out_ << "<div class=\"cards\">\n";
    if (total_of(summary_.messages) != 0) {
      figure("Bytes", "Puts, gets, signals and atomics, in the direction of the data.",
             heat_map(bins, summary_.bytes, {"from PE", "to PE"}, bytes_text));
      figure("Messages",
             "The same calls, by the PE that made them. A call by a warp or block counts once, and "
             "so does a put-with-signal.",
             heat_map(bins, summary_.messages, {"caller", "peer"}, short_count));
    }
    figure("Routes",
           bins.width > 1 ? "The slowest route of those in each cell."
                          : "How each PE reaches each peer.",
           route_map(bins, summary_.routes, route_names()));
    if (total_of(summary_.collective_bytes) != 0) {
      figure("Bytes in collectives",
             "What each PE contributed to each other PE's result, whatever the algorithm.",
             heat_map(bins, summary_.collective_bytes, {"from PE", "to PE"}, bytes_text));
    }
    out_ << "</div>\n";
  }

  // One column for each size class, from the smallest that occurs to the largest.
  static std::vector<Column> size_columns(const SizeTallies& tallies, uint64_t Tally::*field,
                                          double scale) {
    std::vector<Column> columns;
    size_t used = 0;
    for (int size = 0; size < ISOMEM_SIZE_CLASSES; ++size) {
      const bool is_last = size + 1 == ISOMEM_SIZE_CLASSES;
      const std::string limit = bytes_text(uint64_t{1} << (is_last ? size - 1 : size));
      Column column{fmt::format("{}{}", is_last ? "> " : "", limit),
                    fmt::format("{} {}", is_last ? "Over" : "Up to", limit)};
      bool occurs = false;
      for (const auto& of_kind : tallies) {
        column.parts.push_back(scale * static_cast<double>(of_kind[size].*field));
        occurs |= of_kind[size].calls != 0;
      }
      if (occurs || !columns.empty()) columns.push_back(column);
      if (occurs) used = columns.size();
    }
    columns.resize(used);
    return columns;
  }

  void size_charts(const char* title, const std::string& text, const char* title_of_bytes,
                   const SizeTallies& tallies, uint64_t bytes) {
    if (bytes == 0) return;
    const std::vector<const char*> kinds{"puts", "gets", "signals", "atomics"};
    const auto chart = [&](uint64_t Tally::*field, double scale, Format format) {
      return column_chart(size_columns(tallies, field, scale), kinds, "size, up to", format);
    };
    figure(title, text, chart(&Tally::calls, 1, short_count));
    figure(title_of_bytes,
           fmt::format("The share of {} that each size carried.", bytes_text(bytes)),
           chart(&Tally::bytes, 100.0 / bytes,
                 [](double share) { return fmt::format("{}%", short_count(share)); }));
  }

  void write_sizes() {
    const auto& forms = summary_.by_form;
    const uint64_t bytes = total_of(summary_.bytes);
    element("h2", "Message sizes");
    if (bytes == 0) return element("p", "There was no point-to-point message.");
    out_ << "<div class=\"cards\">\n";
    size_charts("All messages",
                fmt::format("{} from the host, {} on streams and {} from kernels.",
                            exact_count(forms[kHost].calls), exact_count(forms[kStream].calls),
                            exact_count(forms[kKernel].calls)),
                "All bytes", summary_.sizes, bytes);
    size_charts("Over the network", fmt::format("{}.", counted(summary_.network.calls, "message")),
                "Bytes over the network", summary_.network_sizes, summary_.network.bytes);
    out_ << "</div>\n";
  }

  // Draws a column for each bin, with the mean over its PEs. It draws nothing if all are zero.
  template <class Parts>
  void pe_chart(const char* title, const std::string& text, const std::vector<const char*>& names,
                Format format, Parts parts_of) {
    const Bins& bins = summary_.bins;
    std::vector<Column> columns;
    double total = 0;
    for (int bin = 0; bin < bins.count(); ++bin) {
      Column column{fmt::format("{}", bins.first(bin)), bins_text(bins, bin, bin),
                    std::vector<double>(names.size())};
      for (int pe = bins.first(bin); pe <= bins.last(bin); ++pe) {
        const auto parts = parts_of(summary_.pes[pe]);
        for (size_t part = 0; part < parts.size(); ++part) {
          column.parts[part] += parts[part] / (bins.last(bin) - bins.first(bin) + 1);
          total += parts[part];
        }
      }
      columns.push_back(column);
    }
    if (total != 0) figure(title, text, column_chart(columns, names, "PE", format));
  }

  void write_waiting() {
    const std::vector<const char*> activities{"collectives", "waits and tests", "quiet and fence",
                                              "transfers and atomics"};
    element("h2", "Waiting");
    out_ << "<div class=\"cards\">\n";
    pe_chart("Last into collectives",
             fmt::format("How often each PE arrived last, in {}.",
                         counted(summary_.compared_collectives, "collective")),
             {"times last"}, short_count,
             [](const PeSummary& pe) { return std::array{static_cast<double>(pe.times_last)}; });
    pe_chart("Delay caused",
             "How long the other members waited, on average, when this PE was last.", {"caused"},
             time_text,
             [](const PeSummary& pe) { return std::array{mean(pe.waited_for_ns, pe.times_last)}; });
    pe_chart("Waiting for the last member",
             "From each PE's own arrival to that of the last, summed over its collectives.",
             {"waited"}, time_text, [](const PeSummary& pe) { return std::array{pe.waited_ns}; });
    pe_chart("Time in calls on the host",
             "Over all threads, without init, allocation and launches.", activities, time_text,
             [](const PeSummary& pe) { return pe.busy_ns[kHost]; });
    pe_chart("Time in calls on streams", "On the GPU, over all streams and replays of graphs.",
             activities, time_text, [](const PeSummary& pe) { return pe.busy_ns[kStream]; });
    pe_chart("Time in waits in kernels", "Threads that wait at once in one function count once.",
             {"collectives", "waits", "the network", "other"}, time_text,
             [](const PeSummary& pe) { return pe.busy_ns[kKernel]; });
    Matrix waited(summary_.bins.count(), std::vector<uint64_t>(summary_.bins.count()));
    for (const Wait& wait : summary_.waits) {
      if (wait.culprit == Wait::kNobody) continue;
      waited[summary_.bins.of(wait.pe)][summary_.bins.of(wait.peer)] += wait.end - wait.start;
    }
    if (total_of(waited) != 0) {
      figure("Waits for each peer", "On the host, on streams and in kernels.",
             heat_map(summary_.bins, waited, {"waiting PE", "peer"}, time_text));
    }
    out_ << "</div>\n";
  }

  void write_waits() {
    constexpr size_t kMostRows = 24;
    std::vector<WaitTotals> rows = sum_by_call_and_peer(summary_.waits);
    const size_t all = rows.size();
    if (all == 0) return;
    rows.resize(std::min(all, kMostRows));

    element("h2", "Waits of all PEs, by call and peer");
    if (rows.size() < all) {
      element("p",
              fmt::format("These {} of {} took longest. The trace has all.", rows.size(), all));
    }
    out_ << "<div class=\"table\" id=\"waits\"><table>\n";
    row("th", {"call", "form", "waited for", "waits", "in all", "mean", "longest"});
    for (const auto& [first, count, ns, longest] : rows) {
      row("td", {first->call->text, form_name(first->call->form),
                 awaited_text(first->peer, first->is_for_network), exact_count(count),
                 time_text(ns), time_text(mean(ns, count)), time_text(longest)});
    }
    out_ << "</table></div>\n";
  }

  void write_calls() {
    element("h2", "Calls of all PEs");
    out_ << "<div class=\"table\"><table>\n";
    row("th", {"call", "form", "calls", "bytes", "on the host", "mean", "longest", "on the GPU",
               "replays"});
    for (const CallTotals& call : summary_.calls) {
      row("td", {call.text, form_name(call.form), count_or_dash(call.calls),
                 unless_zero(call.bytes, bytes_text), unless_zero(call.host_ns, time_text),
                 unless_zero(call.host_ns / std::max<uint64_t>(call.calls, 1), time_text),
                 unless_zero(call.longest_ns, time_text), unless_zero(call.gpu_ns, time_text),
                 count_or_dash(call.replays)});
    }
    out_ << "</table></div>\n";
  }

  void write_hosts() {
    std::map<int, std::string> in_order;
    for (const auto& [host, pes] : hosts_) in_order[pes[0]] = host;
    element("h2", "Hosts");
    out_ << "<div class=\"table\"><table>\n";
    row("th", {"host", "PEs", "GPUs", "heap"});
    for (const auto& [first, host] : in_order) {
      std::map<uint64_t, int> users;
      for (const int pe : hosts_[host]) ++users[run_.record_of(pe)->header.gpu_id];
      users.erase(0);
      const bool on_gpu = run_.record_of(first)->header.heap_memory == ISOMEM_MEMORY_DEVICE;
      row("td", {host, pes_text(hosts_[host]), exact_count(users.size()),
                 on_gpu ? "GPU memory" : "host memory"});
    }
    out_ << "</table></div>\n";
  }

  void write_footer() {
    const std::string clocks =
        run_.clock_error < 0 ? "The PEs' times follow each host's time of day."
        : run_.clock_error == 0
            ? "All PEs read one clock."
            : fmt::format("The PEs' clocks were aligned with PE 0's to within {}.",
                          time_text(run_.clock_error));
    element("footer",
            fmt::format(
                "{} For every call in order, open trace.json in Perfetto. Written by Isomem {}.",
                clocks, ISOMEM_PROJECT_VERSION));
    out_ << "</body></html>\n";
  }

  std::ostream& out_;
  const Run& run_;
  const Header& first_;
  const Summary& summary_;
  std::map<std::string, std::vector<int>> hosts_;
};

}  // namespace

void write_report(std::ostream& out, const Run& run, const Summary& summary) {
  Page(out, run, summary).write();
}

}  // namespace isomem::profile
