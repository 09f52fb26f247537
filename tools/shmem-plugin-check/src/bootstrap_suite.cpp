// The checks of a bootstrap. They run on the processes that its launcher started or, with no
// launcher, on forked processes that share a unique id.
#include <unistd.h>

#include <csignal>
#include <vector>

#include "suites.hpp"
#include "transport_pe.hpp"

namespace isomem::check {
namespace {

class BootstrapPe {
 public:
  BootstrapPe(const isomem_bootstrap_plugin& table, const isomem_bootstrap_args& args)
      : table_(table), args_(args) {}

  void open() {
    require_success("open", table_.open, &args_, &self_, &rank, &count);
    require(rank >= 0 && rank < count, "it gave rank {} of {}", rank, count);
    require(args_.unique_id == nullptr || (rank == args_.rank && count == args_.count),
            "it did not keep the rank and count that came with the id");
  }
  void close() { table_.close(self_); }
  void end_job(int status) { table_.end_job(self_, status); }

  void gather(size_t bytes) {
    std::vector<uint8_t> mine(bytes);
    std::vector<uint8_t> all(bytes * count + 1);
    const auto record = [&](int pe, uint8_t* into) {
      fill(into, bytes, rounds_ * count + pe);
      for (size_t at = 1; at < bytes; at += 5) into[at] = at;  // Every value, NUL included.
    };
    ++rounds_;
    record(rank, mine.data());
    require_success("allgather", table_.allgather, self_, mine.data(), all.data(), bytes);
    require(all.back() == 0, "allgather wrote past its result");
    for (int pe = 0; pe < count; ++pe) {
      record(pe, mine.data());
      require(std::equal(mine.begin(), mine.end(), all.begin() + pe * bytes),
              "the record of PE {}, of {} bytes, is wrong", pe, bytes);
    }
  }

  isomem_job_event poll() {
    skip_unless(ISOMEM_HAS_FIELD(isomem_bootstrap_plugin, &table_, poll) && table_.poll != nullptr,
                "it has no poll");
    isomem_job_event event{};
    table_.poll(self_, &event);
    return event;
  }

  isomem_job_event await_event() {
    for (unsigned turn = 0;; backoff(++turn)) {
      const isomem_job_event event = poll();
      if (event.kind != ISOMEM_JOB_EVENT_NONE) return event;
    }
  }

  int32_t rank = -1;
  int32_t count = 0;

 private:
  const isomem_bootstrap_plugin& table_;
  isomem_bootstrap_args args_;
  isomem_bootstrap* self_ = nullptr;
  uint64_t rounds_ = 0;
};

void gather_sizes(BootstrapPe& pe) {
  for (const size_t bytes : {1, 7, 8, 511, 1024, 1025, 70'001}) pe.gather(bytes);
}

void gather_rounds(BootstrapPe& pe) {
  for (int round = 0; round < 40; ++round) {
    if (round % 8 == pe.rank) usleep(5000);
    pe.gather(16);
  }
}

void check_no_event(BootstrapPe& pe) {
  const int kind = pe.poll().kind;
  pe.gather(1);
  require(kind == ISOMEM_JOB_EVENT_NONE, "poll gave an event in a healthy job");
}

void check_peer_loss(BootstrapPe& pe) {
  check_no_event(pe);
  if (pe.rank == 2) {
    usleep(100'000);
    exit_abruptly();
  }
  const isomem_job_event event = pe.await_event();
  require(event.kind == ISOMEM_JOB_EVENT_PEER_LOST && event.pe == 2, "poll did not name PE 2");
  usleep(300'000);  // So that the other survivor sees PE 2 die first.
  exit_abruptly();
}

void check_end_job(BootstrapPe& pe) {
  check_no_event(pe);
  if (pe.rank == 1) {
    usleep(100'000);
    pe.end_job(0);
  } else {
    const isomem_job_event event = pe.await_event();
    require(event.kind == ISOMEM_JOB_EVENT_EXIT && event.pe == 1 && event.status == 0,
            "poll did not give the PE and status of end_job");
  }
  exit_abruptly();
}

struct BootstrapCheck {
  const char* name;
  const char* claim;
  void (*body)(BootstrapPe&);
  bool ends_job = false;  // A launcher would then end this tool too.
};

constexpr BootstrapCheck kBootstrapChecks[] = {
    {"allgather", "records of all sizes come back in rank order", gather_sizes},
    {"rounds", "rounds back to back do not mix", gather_rounds},
    {"poll", "a healthy job has no events", check_no_event},
    {"loss", "a PE that dies is named", check_peer_loss, true},
    {"end-job", "end_job reaches every PE", check_end_job, true},
};

void check_by_unique_id(const isomem_bootstrap_plugin& table, const isomem_services& services,
                        const Options& options, Report& report) {
  struct SharedId {
    std::atomic<bool> ready;
    uint8_t id[ISOMEM_UNIQUE_ID_BYTES];
  };
  for (const BootstrapCheck& check : kBootstrapChecks) {
    if (!options.selects(check.name)) continue;
    const auto shared_id = allocate_shared_memory<SharedId>();
    const Outcome outcome = run_forked(options.timeout, [&](int rank) {
      uint8_t spare[ISOMEM_UNIQUE_ID_BYTES];  // An id that nobody uses must do no harm.
      require_success("make_unique_id", table.make_unique_id, &services,
                      rank == 0 ? shared_id->id : spare);
      if (rank == 0) shared_id->ready = true;
      for (unsigned turn = 0; !shared_id->ready; ++turn) backoff(turn);
      BootstrapPe pe(
          table, {sizeof(isomem_bootstrap_args), &services, nullptr, shared_id->id, rank, kPes});
      pe.open();
      check.body(pe);
      pe.close();
    });
    report.add(check.name, check.claim, outcome);
  }
}

void check_under_launcher(const isomem_bootstrap_plugin& table, const isomem_services& services,
                          const Options& options, Report& report) {
  std::signal(SIGALRM, [](int) {
    static constexpr char kText[] = "FAIL  the next check was not done in time\n";
    _exit(write(STDOUT_FILENO, kText, sizeof kText - 1) < 0 ? 2 : 1);
  });
  BootstrapPe pe(table, {sizeof(isomem_bootstrap_args), &services});
  // After a failure the PEs may be in different calls, so nothing more can be checked.
  const auto passes = [&](const char* name, const char* claim, auto body) {
    alarm(options.timeout.count());
    return report.run(name, claim, body);
  };
  const bool opened = passes("open", "it joins the launcher's job", [&] {
    pe.open();
    if (pe.rank != 0) report.print_failures_only();
    recommend(pe.count > 1, "a job of one PE shows little; start this tool with a launcher");
  });
  if (!opened) return;
  for (const BootstrapCheck& check : kBootstrapChecks) {
    if (!options.selects(check.name)) continue;
    const bool passed = passes(check.name, check.claim, [&] {
      skip_unless(!check.ends_job, "it would end the launcher's job");
      check.body(pe);
    });
    if (!passed) return;
  }
  passes("reopen", "it opens again after close", [&] {
    const int32_t rank = pe.rank;
    pe.close();
    pe.open();
    require(pe.rank == rank, "the rank changed");
    pe.gather(32);
    pe.close();
  });
  alarm(0);
}

}  // namespace

void check_bootstrap(const isomem_bootstrap_plugin* table, const isomem_services& services,
                     const Options& options, Report& report) {
  try {
    require_valid_header(table, offsetof(isomem_bootstrap_plugin, poll));
    require(table->detect && table->open && table->close && table->allgather && table->end_job,
            "a required entry is null");
  } catch (const CheckEnded& ended) {
    return report.add("table", "the table is complete", {ended.result, ended.what()});
  }
  const bool makes_ids = ISOMEM_HAS_FIELD(isomem_bootstrap_plugin, table, make_unique_id) &&
                         table->make_unique_id != nullptr;
  if (makes_ids && table->detect(&services) <= 0) {
    check_by_unique_id(*table, services, options, report);
  } else {
    check_under_launcher(*table, services, options, report);
  }
}

}  // namespace isomem::check
