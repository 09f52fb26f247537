// A bootstrap is checked among the processes that its launcher started, or, with no launcher,
// among forked ones that share a unique id.
#include <unistd.h>

#include <csignal>
#include <vector>

#include "pe.hpp"
#include "suites.hpp"
#include "table_check.hpp"

namespace isomem::check {
namespace {

class Member {
 public:
  Member(const isomem_bootstrap_plugin& table, const isomem_bootstrap_args& args)
      : table_(table), args_(args) {}

  void open() {
    isomem_error error{};
    const isomem_status status = table_.open(&args_, &self_, &rank, &count, &error);
    require(status == ISOMEM_OK, std::string("open failed: ") + error.message);
    require(rank >= 0 && rank < count,
            "it gave rank " + std::to_string(rank) + " of " + std::to_string(count));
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
    isomem_error error{};
    const isomem_status status = table_.allgather(self_, mine.data(), all.data(), bytes, &error);
    require(status == ISOMEM_OK, std::string("allgather failed: ") + error.message);
    require(all.back() == 0, "allgather wrote past its result");
    for (int pe = 0; pe < count; ++pe) {
      record(pe, mine.data());
      require(std::equal(mine.begin(), mine.end(), all.begin() + pe * bytes),
              "the record of PE " + std::to_string(pe) + ", of " + std::to_string(bytes) +
                  " bytes, is wrong");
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
    for (unsigned turn = 0;; relax(++turn)) {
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

void gather_sizes(Member& member) {
  for (const size_t bytes : {1, 7, 8, 511, 1024, 1025, 70'001}) member.gather(bytes);
}

void gather_rounds(Member& member) {
  for (int round = 0; round < 40; ++round) {
    if (round % 8 == member.rank) usleep(5000);
    member.gather(16);
  }
}

void hear_nothing(Member& member) {
  const int kind = member.poll().kind;
  member.gather(1);
  require(kind == ISOMEM_JOB_EVENT_NONE, "poll gave an event in a healthy job");
}

void hear_of_loss(Member& member) {
  hear_nothing(member);
  if (member.rank == 2) {
    usleep(100'000);
    vanish();
  }
  const isomem_job_event event = member.await_event();
  require(event.kind == ISOMEM_JOB_EVENT_PEER_LOST && event.pe == 2, "poll did not name PE 2");
  usleep(300'000);  // The other survivor must hear of PE 2 first.
  vanish();
}

void hear_of_exit(Member& member) {
  hear_nothing(member);
  if (member.rank == 1) {
    usleep(100'000);
    member.end_job(0);
  } else {
    const isomem_job_event event = member.await_event();
    require(event.kind == ISOMEM_JOB_EVENT_EXIT && event.pe == 1 && event.status == 0,
            "poll did not give the PE and status of end_job");
  }
  vanish();
}

struct BootstrapCheck {
  const char* name;
  const char* claim;
  void (*body)(Member&);
  bool ends_job = false;  // A launcher would then end this tool too.
};

constexpr BootstrapCheck kBootstrapChecks[] = {
    {"allgather", "records of all sizes come back in rank order", gather_sizes},
    {"rounds", "rounds back to back do not mix", gather_rounds},
    {"poll", "a healthy job has no news", hear_nothing},
    {"loss", "a PE that dies is named", hear_of_loss, true},
    {"end-job", "end_job reaches every PE", hear_of_exit, true},
};

void check_by_unique_id(const isomem_bootstrap_plugin& table, const isomem_services& services,
                        const Options& options, Report& report) {
  struct Meeting {
    std::atomic<bool> ready;
    uint8_t id[ISOMEM_UNIQUE_ID_BYTES];
  };
  for (const BootstrapCheck& check : kBootstrapChecks) {
    if (!options.selects(check.name)) continue;
    const Shared<Meeting> meeting;
    const Outcome outcome =
        run_forked(std::chrono::seconds(options.timeout_seconds), [&](int rank) {
          uint8_t spare[ISOMEM_UNIQUE_ID_BYTES];  // An id that nobody uses must do no harm.
          isomem_error error{};
          const isomem_status status =
              table.make_unique_id(&services, rank == 0 ? meeting->id : spare, &error);
          require(status == ISOMEM_OK, std::string("make_unique_id failed: ") + error.message);
          if (rank == 0) meeting->ready = true;
          for (unsigned turn = 0; !meeting->ready; ++turn) relax(turn);
          Member member(
              table, {sizeof(isomem_bootstrap_args), &services, nullptr, meeting->id, rank, kPes});
          member.open();
          check.body(member);
          member.close();
        });
    report.add(check.name, check.claim, outcome.result, outcome.detail);
  }
}

void check_under_launcher(const isomem_bootstrap_plugin& table, const isomem_services& services,
                          const Options& options, Report& report) {
  std::signal(SIGALRM, [](int) {
    static constexpr char kText[] = "FAIL  the next check was not done in time\n";
    _exit(write(STDOUT_FILENO, kText, sizeof kText - 1) < 0 ? 2 : 1);
  });
  Member member(table, {sizeof(isomem_bootstrap_args), &services});
  // After a failure the PEs are out of step, so nothing more can be checked.
  const auto passes = [&](const char* name, const char* claim, auto body) {
    alarm(options.timeout_seconds);
    return report.run(name, claim, body);
  };
  const bool opened = passes("open", "it joins the launcher's job", [&] {
    member.open();
    if (member.rank != 0) report.print_failures_only();
    recommend(member.count > 1, "a job of one PE shows little; start this tool with a launcher");
  });
  if (!opened) return;
  for (const BootstrapCheck& check : kBootstrapChecks) {
    if (!options.selects(check.name)) continue;
    const bool passed = passes(check.name, check.claim, [&] {
      skip_unless(!check.ends_job, "it would end the launcher's job");
      check.body(member);
    });
    if (!passed) return;
  }
  passes("reopen", "it opens again after close", [&] {
    const int32_t rank = member.rank;
    member.close();
    member.open();
    require(member.rank == rank, "the rank changed");
    member.gather(32);
    member.close();
  });
  alarm(0);
}

}  // namespace

void check_bootstrap(const isomem_bootstrap_plugin* table, const isomem_services& services,
                     const Options& options, Report& report) {
  try {
    require_sound_heading(table, offsetof(isomem_bootstrap_plugin, poll));
    require(table->detect && table->open && table->close && table->allgather && table->end_job,
            "a required entry is null");
  } catch (const Finding& finding) {
    return report.add("table", "the table is complete", finding.result, finding.what());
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
