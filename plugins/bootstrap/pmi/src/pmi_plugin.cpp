// The bootstrap of a job from a launcher that speaks PMI-1: Hydra, or srun --mpi=pmi2.
#include "stand_in.hpp"
#include "wire.hpp"

#include <isomem/plugin/bootstrap/process.hpp>
#include <isomem/plugin/bootstrap/roll_call.hpp>
#include <isomem/plugin/bootstrap/table.hpp>

#include <cstdio>

namespace isomem::bootstrap {
namespace {

using namespace std::chrono_literals;

// A launcher takes one init and one finalize from a process, so this lasts until it exits.
struct Session {
  Wire wire;
  std::string store;       // The key-value store's name. Empty until the launcher is greeted.
  size_t piece_bytes = 0;  // How much of a record one value holds.
  uint64_t rounds = 0;     // Keys cannot be written twice.
  bool in_step = true;     // False while a reply is due, and so for ever after a failure.
  pid_t member = 0;        // The process, from open to close.
};

Session& process_session(int socket = -1) {
  static auto* const session = new Session{Wire(socket)};
  return *session;
}

void finalize_pmi() {
  isomem_error ignored;  // The program's MPI may have done it.
  support::to_status(&ignored, [] {
    process_session().wire.send("finalize");
    process_session().wire.receive(Clock::now() + 5s);
  });
}

// Hydra would end the job without a word.
void tell_of_early_exit(int status, void* rank) {
  if (status == 0 || process_session().member != ::getpid()) return;
  std::fprintf(stderr, "isomem: error: PE %zu has exited with status %d without finalize\n",
               reinterpret_cast<size_t>(rank), status);
}

class PmiJob final : public isomem_bootstrap {
 public:
  PmiJob(const isomem_services& services, int socket, int32_t my_rank, int32_t pes)
      : patience_(services), session_(process_session(socket)) {
    rank = my_rank;
    count = pes;
    begin_round(kOpening);
    if (session_.store.empty()) {
      greet_launcher();
      const bool is_hydra = !support::text_setting(services, "MPI_LOCALRANKID").empty();
      if (is_hydra && count > 1) {
        start_stand_in(socket);
        ::on_exit(tell_of_early_exit, reinterpret_cast<void*>(static_cast<size_t>(rank)));
      }
    }
    // Others can see a name at once, but a put only after the barrier.
    const bool has_names =
        ask("publish_name service=" + key(rank) + " port=here", "publish_result").succeeded();
    barrier(has_names);
    session_.in_step = true;
    session_.member = ::getpid();
  }
  ~PmiJob() override { session_.member = 0; }

  void allgather(const void* mine, void* all, size_t bytes) override {
    begin_round(kGathering);
    const std::string_view record(static_cast<const char*>(mine), bytes);
    const size_t step = session_.piece_bytes;
    // The last piece is short, or empty, so that records of different lengths never pass as equal.
    for (size_t at = 0; at <= bytes; at += step) {
      demand("put" + entry(rank, at) + " value=x" + to_hex(record.substr(at, step)), "put_result");
    }
    barrier(false);
    for (int32_t pe = 0; pe < count; ++pe) {
      char* slot = static_cast<char*>(all) + pe * bytes;
      if (pe == rank) record.copy(slot, bytes);
      for (size_t at = 0; pe != rank && at <= bytes; at += step) {
        fetch(pe, at, slot + at, std::min(step, bytes - at));
      }
    }
    session_.in_step = true;
  }

  void end_job(int status) override {
    session_.wire.send("abort exitcode=" + std::to_string(status));
  }

 private:
  void begin_round(const char* activity) {
    if (!std::exchange(session_.in_step, false)) {
      throw support::Error(ISOMEM_ERROR_PEER_FAILED,
                           "an earlier exchange with the launcher failed");
    }
    patience_.begin(activity);
    ++session_.rounds;
  }

  void greet_launcher() {
    constexpr size_t kLongestValue = 640;  // Some launchers read lines of at most 1024 bytes.
    demand("init pmi_version=1 pmi_subversion=1", "response_to_init");
    at_clean_exit<finalize_pmi>();
    const size_t longest = demand("get_maxes", "maxes").number("vallen_max");
    if (longest < 4)
      throw support::Error(ISOMEM_ERROR_NETWORK, "the launcher's PMI values are too short");
    session_.piece_bytes = (std::min(longest, kLongestValue) - 2) / 2;
    session_.store = demand("get_my_kvsname", "my_kvsname").word("kvsname");
  }

  std::string key(int32_t pe) const {
    return "isomem-" + std::to_string(session_.rounds) + "-" + std::to_string(pe);
  }

  std::string entry(int32_t pe, size_t at) const {
    return " kvsname=" + session_.store + " key=" + key(pe) + "-" + std::to_string(at);
  }

  void fetch(int32_t pe, size_t at, char* data, size_t bytes) {
    const Reply reply = demand("get" + entry(pe, at), "get_result");
    const std::string_view value = reply.word("value");
    if (!value.starts_with('x') || !from_hex(value.substr(1), data, bytes)) {
      throw support::Error(ISOMEM_ERROR_SYMMETRY, different_calls(pe));
    }
  }

  void barrier(bool has_names) {
    session_.wire.send("barrier_in");
    for (in_barrier_ = true; in_barrier_;) {
      if (const std::optional<Reply> reply = session_.wire.receive(patience_.next_look())) {
        require(reply->is("barrier_out") && reply->succeeded(), "barrier_in", *reply);
        in_barrier_ = false;
      } else if (has_names) {
        check_attendance(patience_, rank, count, [&](int32_t pe) {
          return ask("lookup_name service=" + key(pe), "lookup_result").succeeded();
        });
      } else {
        patience_.check([] { return "other PEs (PMI does not say which)"; });
      }
    }
  }

  Reply ask(const std::string& request, const char* expected) {
    session_.wire.send(request);
    // A roll call at NVSHMEM_TIMEOUT has no deadline left but this one.
    const Clock::time_point give_up_at = in_barrier_ ? Clock::now() + 10s : kNever;
    while (Clock::now() < give_up_at) {
      std::optional<Reply> reply =
          session_.wire.receive(in_barrier_ ? give_up_at : patience_.next_look());
      if (!reply) {
        patience_.check([] { return "the launcher, which does not answer"; });
      } else if (in_barrier_ && reply->is("barrier_out")) {
        in_barrier_ = false;
      } else {
        require(reply->is(expected), request, *reply);
        return std::move(*reply);
      }
    }
    throw support::Error(ISOMEM_ERROR_TIMED_OUT, "the launcher does not answer on PMI_FD");
  }

  Reply demand(const std::string& request, const char* expected) {
    Reply reply = ask(request, expected);
    require(reply.succeeded(), request, reply);
    return reply;
  }

  static void require(bool holds, const std::string& request, const Reply& reply) {
    if (holds) return;
    throw support::Error(ISOMEM_ERROR_NETWORK, "the launcher answered the PMI request '" +
                                                   request.substr(0, request.find(' ')) +
                                                   "' with: " + reply.shown());
  }

  Patience patience_;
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
