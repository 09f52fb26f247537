#include "engine/probe.hpp"

#include <algorithm>
#include <condition_variable>
#include <isomem/support/agreement.hpp>
#include <isomem/support/thread.hpp>
#include <mutex>
#include <set>

namespace isomem::proxy {
namespace {

// One PE's part. It drives the transport on a thread, because peers may need this PE to make
// progress while it waits for them in the bootstrap.
class Probe {
 public:
  enum class State : uint8_t { kDone, kWaiting, kFailed };

  Probe(Transport& transport, std::span<const int32_t> peers)
      : transport_(transport), unheard_(peers.begin(), peers.end()), unconfirmed_(unheard_) {
    for (const int32_t pe : peers) {
      unsent_.push_back({.kind = ISOMEM_OPERATION_SEND,
                         .pe = pe,
                         .cookie = static_cast<uint64_t>(pe),
                         .local = const_cast<char*>(kWord.data()),
                         .bytes = kWord.size()});
    }
    transport.deliver_to([this](int32_t pe, std::span<const char> message) {
      if (std::ranges::equal(message, kWord)) unheard_.erase(pe);
    });
    thread_ = support::start_thread<std::jthread>(
        "isomem-probe", [this](const std::stop_token& stop) { run(stop); });
  }
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;
  ~Probe() {
    thread_ = {};
    transport_.deliver_to([](int32_t, std::span<const char>) {});
  }

  State wait_a_second() {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, std::chrono::seconds(1), [&] { return state() != State::kWaiting; });
    return state();
  }

  std::string problem() {
    const std::lock_guard lock(mutex_);
    if (!failure_.empty()) return failure_;
    const std::set<int32_t>& silent = unheard_.empty() ? unconfirmed_ : unheard_;
    if (silent.empty()) return "its words took too long";
    return fmt::format("it carries nothing between this PE and {}",
                       support::pe_names({silent.begin(), silent.end()}));
  }

 private:
  // Static, since the transport may read it until it is closed.
  static constexpr std::string_view kWord = "probe it";

  State state() const {
    if (!failure_.empty()) return State::kFailed;
    return unheard_.empty() && unconfirmed_.empty() ? State::kDone : State::kWaiting;
  }

  void run(const std::stop_token& stop) {
    constexpr std::chrono::microseconds kShortestNap{20};
    constexpr std::chrono::microseconds kLongestNap{20'000};
    std::unique_lock lock(mutex_);
    for (auto nap = kShortestNap; !stop.stop_requested() && failure_.empty();) {
      bool busy = false;
      isomem_error error{};
      if (support::to_status(&error, [&] { busy = poll(); }) != ISOMEM_OK) {
        failure_ = fmt::format("its first message failed: {}", error.message);
      }
      if (state() != State::kWaiting) changed_.notify_all();
      nap = busy ? kShortestNap : std::min(nap + nap / 2, kLongestNap);
      stopping_.wait_for(lock, stop, nap, [] { return false; });
    }
  }

  // Returns whether anything happened.
  bool poll() {
    const auto accepted = static_cast<ptrdiff_t>(unsent_.empty() ? 0 : transport_.submit(unsent_));
    unsent_.erase(unsent_.begin(), unsent_.begin() + accepted);
    std::array<isomem_completion, 16> completions{};
    const Transport::Progress progress = transport_.progress(completions);
    if (progress.status != ISOMEM_OK) throw Error(progress.status, transport_.last_failure());
    for (const isomem_completion& done : std::span(completions).first(progress.completions)) {
      unconfirmed_.erase(static_cast<int32_t>(done.cookie));
    }
    return accepted != 0 || progress.busy != 0 || progress.completions != 0;
  }

  Transport& transport_;
  std::mutex mutex_;  // Guards the transport and the members below.
  std::condition_variable changed_;
  std::condition_variable_any stopping_;
  std::vector<isomem_operation> unsent_;
  std::set<int32_t> unheard_;      // The peers whose words have not come.
  std::set<int32_t> unconfirmed_;  // The peers to which a SEND has not completed.
  std::string failure_;
  std::jthread thread_;
};

}  // namespace

// Time is counted in rounds of all PEs, so a PE that starts late or is stopped does not time out.
void probe(Transport& transport, const isomem_proxy_config& config, uint64_t timeout) {
  if (config.probe_count == 0) return;
  using State = Probe::State;
  const isomem_group& world = *config.job->world;
  Probe mine(transport, {config.probe_peers, config.probe_count});
  ptrdiff_t most_done = 0;
  for (uint64_t idle_rounds = 0;;) {
    const std::vector<State> states = support::allgather(world, mine.wait_a_second());
    const State worst = std::ranges::max(states);
    if (worst == State::kDone) return;
    const ptrdiff_t done = std::ranges::count(states, State::kDone);
    idle_rounds = done > most_done ? 0 : idle_rounds + 1;
    most_done = std::max(most_done, done);
    if (worst == State::kWaiting && idle_rounds < timeout) continue;
    support::all_or_none(world, [&] {
      if (states[world.rank] != worst) return;
      support::fail(ISOMEM_ERROR_NETWORK, "it opens {}, but {}", transport.capabilities().device,
                    mine.problem());
    });
  }
}

}  // namespace isomem::proxy
