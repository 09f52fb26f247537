// The bootstrap of a job from a launcher that speaks PMI-1: Hydra, or srun --mpi=pmi2.
#include "connection.hpp"

#include <isomem/plugin/bootstrap/process.hpp>
#include <isomem/plugin/bootstrap/stall_timer.hpp>
#include <isomem/plugin/bootstrap/table.hpp>
#include <isomem/support/fail.hpp>

#include <sys/ioctl.h>
#include <sys/stat.h>

#include <cstdio>

namespace isomem::bootstrap {
namespace {

using namespace std::chrono_literals;

// A launcher accepts only one init and one finalize from a process, so this lasts until exit.
struct Session {
  PmiConnection connection;
  std::string store;       // The key-value store's name. It is empty before PMI's init.
  size_t piece_bytes = 0;  // How much of a record one value holds.
  uint64_t rounds = 0;     // Part of each key, since a key cannot be written twice.
  bool is_usable = true;   // False during an exchange, and for ever if that fails.
  bool is_open = false;
  pid_t process = ::getpid();  // Tells a forked child that the session is not its own.
};

Session& process_session(int socket = -1) {
  static auto* const session = new Session{PmiConnection(socket)};
  return *session;
}

void finalize_pmi() {
  // It fails if the program's MPI has already finalized PMI.
  support::ignore_errors([] {
    process_session().connection.send("finalize");
    process_session().connection.receive(Clock::now() + 5s);
  });
}

// Hydra may end the job without reading the rest of a PE's output once that PE has exited. So this
// waits, for at most a second, until the launcher has emptied both of the output pipes.
void drain_output() {
  std::fflush(stdout);
  const support::Deadline deadline = Clock::now() + 1s;
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat file {};
    int unread = 0;
    if (::fstat(stream, &file) != 0 || !S_ISFIFO(file.st_mode)) continue;
    while (::ioctl(stream, FIONREAD, &unread) == 0 && unread > 0 && Clock::now() < deadline) {
      ::usleep(1000);
    }
  }
}

// Hydra kills the other PEs before they can report a PE's failure, so that PE reports it itself.
void on_exit_under_hydra(int status, void* rank) {
  const Session& session = process_session();
  if (status == 0 || session.process != ::getpid()) return;
  if (session.is_open) {
    std::fputs(fmt::format("isomem: error: PE {} has exited with status {} without finalize\n",
                           reinterpret_cast<size_t>(rank), status)
                   .c_str(),
               stderr);
  }
  drain_output();
}

class PmiJob final : public isomem_bootstrap {
 public:
  PmiJob(const isomem_services& services, int socket, int32_t my_rank, int32_t pes)
      : timer_(services), session_(process_session(socket)) {
    rank = my_rank;
    count = pes;
    begin_round(kOpening);
    if (session_.store.empty()) {
      init_pmi();
      const bool is_hydra = !support::text_setting(services, "MPI_LOCALRANKID").empty();
      if (is_hydra && count > 1) {
        ::on_exit(on_exit_under_hydra, reinterpret_cast<void*>(static_cast<size_t>(rank)));
      }
    }
    // A put is visible only after the barrier, but a published name is visible at once. So the
    // names show which PEs have not reached the barrier.
    const Reply published =
        query(fmt::format("publish_name service={} port=here", key(rank)), "publish_result");
    barrier(published.succeeded() ? Arrivals::kPublished : Arrivals::kUnknown);
    session_.is_usable = true;
    session_.is_open = true;
  }
  ~PmiJob() override { session_.is_open = false; }

  void allgather(const void* mine, void* all, size_t bytes) override {
    begin_round(kGathering);
    const std::string_view record(static_cast<const char*>(mine), bytes);
    const size_t step = session_.piece_bytes;
    // The last piece is short, or empty, so that records of different lengths never pass as equal.
    for (size_t at = 0; at <= bytes; at += step) {
      execute(fmt::format("put {} value=x{}", entry(rank, at), to_hex(record.substr(at, step))),
              "put_result");
    }
    barrier(Arrivals::kUnknown);
    for (int32_t pe = 0; pe < count; ++pe) {
      char* slot = static_cast<char*>(all) + pe * bytes;
      if (pe == rank) record.copy(slot, bytes);
      for (size_t at = 0; pe != rank && at <= bytes; at += step) {
        fetch(pe, at, slot + at, std::min(step, bytes - at));
      }
    }
    session_.is_usable = true;
  }

  void end_job(int status) override {
    session_.connection.send(fmt::format("abort exitcode={}", status));
  }

 private:
  enum class Arrivals { kUnknown, kPublished };

  void begin_round(const char* activity) {
    if (!std::exchange(session_.is_usable, false)) {
      throw support::Error(ISOMEM_ERROR_PEER_FAILED,
                           "an earlier exchange with the launcher failed");
    }
    timer_.start(activity);
    ++session_.rounds;
  }

  void init_pmi() {
    constexpr size_t kLongestValue = 640;  // Some launchers read lines of at most 1024 bytes.
    execute("init pmi_version=1 pmi_subversion=1", "response_to_init");
    at_clean_exit<finalize_pmi>();
    const size_t longest = execute("get_maxes", "maxes").number("vallen_max");
    if (longest < 4)
      throw support::Error(ISOMEM_ERROR_NETWORK, "the launcher's PMI values are too short");
    session_.piece_bytes = (std::min(longest, kLongestValue) - 2) / 2;
    session_.store = execute("get_my_kvsname", "my_kvsname").word("kvsname");
  }

  std::string key(int32_t pe) const { return fmt::format("isomem-{}-{}", session_.rounds, pe); }

  std::string entry(int32_t pe, size_t at) const {
    return fmt::format("kvsname={} key={}-{}", session_.store, key(pe), at);
  }

  void fetch(int32_t pe, size_t at, char* data, size_t bytes) {
    const Reply reply = execute(fmt::format("get {}", entry(pe, at)), "get_result");
    const std::string_view value = reply.word("value");
    if (!value.starts_with('x') || !from_hex(value.substr(1), data, bytes)) {
      throw support::Error(ISOMEM_ERROR_SYMMETRY, star::different_calls(pe));
    }
  }

  void barrier(Arrivals arrivals) {
    session_.connection.send("barrier_in");
    for (in_barrier_ = true; in_barrier_;) {
      if (const std::optional<Reply> reply = session_.connection.receive(timer_.next_check())) {
        require(reply->is("barrier_out") && reply->succeeded(), "barrier_in", *reply);
        in_barrier_ = false;
      } else if (arrivals == Arrivals::kPublished) {
        timer_.check_arrivals(rank, count, [&](int32_t pe) {
          return query(fmt::format("lookup_name service={}", key(pe)), "lookup_result").succeeded();
        });
      } else {
        timer_.check([] { return "other PEs (PMI does not say which)"; });
      }
    }
  }

  Reply query(const std::string& request, const char* expected) {
    session_.connection.send(request);
    // The lookups for a timeout report come after NVSHMEM_TIMEOUT, so they need their own limit.
    const support::Deadline give_up_at = in_barrier_ ? Clock::now() + 10s : support::kNever;
    while (Clock::now() < give_up_at) {
      std::optional<Reply> reply =
          session_.connection.receive(in_barrier_ ? give_up_at : timer_.next_check());
      if (!reply) {
        timer_.check([] { return "the launcher, which does not answer"; });
      } else if (in_barrier_ && reply->is("barrier_out")) {
        in_barrier_ = false;
      } else {
        require(reply->is(expected), request, *reply);
        return std::move(*reply);
      }
    }
    throw support::Error(ISOMEM_ERROR_TIMED_OUT, "the launcher does not answer on PMI_FD");
  }

  Reply execute(const std::string& request, const char* expected) {
    Reply reply = query(request, expected);
    require(reply.succeeded(), request, reply);
    return reply;
  }

  static void require(bool holds, const std::string& request, const Reply& reply) {
    if (holds) return;
    support::fail(ISOMEM_ERROR_NETWORK, "the launcher answered the PMI request '{}' with: {}",
                  request.substr(0, request.find(' ')), reply.shown());
  }

  StallTimer timer_;
  Session& session_;
  bool in_barrier_ = false;
};

int detect_pmi(const isomem_services* services) {
  return support::text_setting(*services, "PMI_FD").empty() ? kAbsent : kPmi;
}

std::unique_ptr<isomem_bootstrap> open_pmi(const isomem_bootstrap_args& args) {
  const auto number = [&](const char* name) {
    return support::parse_number<int32_t>(support::text_setting(*args.services, name)).value_or(-1);
  };
  const int32_t rank = number("PMI_RANK");
  if (number("PMI_FD") < 0 || rank < 0 || rank >= number("PMI_SIZE")) {
    throw support::Error(
        ISOMEM_ERROR_INVALID_VALUE,
        "no PMI launcher started this process (PMI_FD, PMI_RANK or PMI_SIZE is unset or "
        "wrong): use MPICH's mpiexec or srun --mpi=pmi2");
  }
  return std::make_unique<PmiJob>(*args.services, number("PMI_FD"), rank, number("PMI_SIZE"));
}

}  // namespace
}  // namespace isomem::bootstrap

const isomem_bootstrap_plugin* isomem_bootstrap_entry() {
  using namespace isomem::bootstrap;
  static constexpr isomem_bootstrap_plugin kTable =
      make_table<open_pmi>("pmi", "Jobs from a PMI-1 launcher, such as Hydra", detect_pmi);
  return &kTable;
}
