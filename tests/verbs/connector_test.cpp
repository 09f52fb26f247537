// Runs the transport's connection logic for whole clusters, in simulated time.
#include <gtest/gtest.h>

#include <deque>
#include <memory>
#include <queue>
#include <random>
#include <set>
#include <unordered_map>

#include "connector.hpp"
#include "datagrams.hpp"

namespace isomem::ibrc {
namespace {

using namespace std::chrono_literals;
using Time = Connector::Time;

struct Costs {
  Connector::Duration create_qp = 150us;
  Connector::Duration connect_qp = 250us;
  Connector::Duration datagram = 10us;  // To send or receive one, with its signature.
};

// Each PE has one CPU, and a receive queue that drops what it cannot hold. The network loses one
// datagram in a hundred.
class Simulation {
 public:
  explicit Simulation(int32_t count, Costs costs = {}) : costs_(costs) {
    for (int32_t pe = 0; pe < count; ++pe)
      nodes_.push_back(std::make_unique<Node>(*this, pe, count));
  }

  void request(int32_t from, int32_t to) {
    nodes_[from]->connector.request(to);
    wanted_.emplace_back(from, to);
    schedule(from, {});
  }

  // Returns the seconds until nothing is left to do.
  double run() {
    Time end;
    while (!events_.empty()) {
      const auto [time, pe, from, kind] = events_.top();
      events_.pop();
      Node& node = *nodes_[pe];
      if (from >= 0) {
        if (dead.contains(pe) || node.inbox.size() == Datagrams::kReceives) continue;
        node.inbox.emplace_back(from, kind);
        schedule(pe, time);
      } else if (time == node.wakes) {
        node.wakes = Time::max();
        node.step(time);
        end = std::max(end, node.now);
      }
    }
    return std::chrono::duration<double>(end - Time{}).count();
  }

  size_t unconnected() const {
    return std::ranges::count_if(
        wanted_, [&](auto pair) { return !nodes_[pair.first]->connector.is_ready(pair.second); });
  }

  std::set<int32_t> dead;
  Time stopped_until;  // The dead seem to be stopped before this.
  std::set<int32_t> given_up;
  Time last_connection;
  size_t datagrams = 0;

 private:
  struct Node final : Connector::Link {
    Node(Simulation& owner, int32_t pe, int32_t count)
        : world(owner), rank(pe), connector(*this, Connector::timeout_for(30s, count), pe + 1) {}

    bool can_send() const override { return true; }
    bool send(int32_t pe, MessageKind kind) override {
      use_qp(pe);
      now += world.costs_.datagram;
      ++world.datagrams;
      if (world.random_() % 100 != 0) world.events_.emplace(now + 5us, pe, rank, kind);
      return true;
    }
    bool is_stopped(int32_t) override { return now < world.stopped_until; }
    void give_up(int32_t pe) override { world.given_up.insert(pe); }

    bool& use_qp(int32_t pe) {
      if (!is_connected.contains(pe)) now += world.costs_.create_qp;
      return is_connected[pe];
    }

    // One call of the transport's progress.
    void step(Time time) {
      now = time;
      for (int count = 0; count < 32 && !inbox.empty(); ++count, inbox.pop_front()) {
        const auto [from, kind] = inbox.front();
        now += world.costs_.datagram;
        if (!std::exchange(use_qp(from), true)) {
          now += world.costs_.connect_qp;
          world.last_connection = std::max(world.last_connection, now);
        }
        connector.received(from, kind);
      }
      const bool is_busy = connector.advance(now) || !inbox.empty();
      world.schedule(rank, is_busy ? now : connector.next_due());
    }

    Simulation& world;
    int32_t rank;
    Connector connector;
    std::deque<std::pair<int32_t, MessageKind>> inbox;
    std::unordered_map<int32_t, bool> is_connected;  // For each peer that has a QP.
    Time now;
    Time wakes = Time::max();
  };
  // A datagram arrives, or with no sender, the PE wakes.
  using Event = std::tuple<Time, int32_t, int32_t, MessageKind>;

  void schedule(int32_t pe, Time time) {
    Node& node = *nodes_[pe];
    time = std::max(time, node.now);
    if (time >= node.wakes) return;
    node.wakes = time;
    events_.emplace(time, pe, -1, MessageKind::kProbe);
  }

  Costs costs_;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
  std::vector<std::pair<int32_t, int32_t>> wanted_;
  std::minstd_rand random_{1};
};

enum Askers { kOne = 1, kAll = 2, kBoth = kOne | kAll };

// Connects PE 0 with every other PE, and returns its connections per second.
double star(int32_t pes, Askers askers, const char* name, Costs costs = {}) {
  Simulation simulation(pes, costs);
  for (int32_t pe = 1; pe < pes; ++pe) {
    if ((askers & kOne) != 0) simulation.request(0, pe);
    if ((askers & kAll) != 0) simulation.request(pe, 0);
  }
  const double seconds = simulation.run();
  EXPECT_EQ(simulation.given_up.size(), 0U);
  EXPECT_EQ(simulation.unconnected(), 0U);
  fmt::print("{} PEs, {}: {:.1f} s, {:.0f} connections a second, {:.1f} datagrams for each\n", pes,
             name, seconds, (pes - 1) / seconds, double(simulation.datagrams) / (pes - 1));
  return (pes - 1) / seconds;
}

// The costs of the QPs alone allow 2,500 a second.
TEST(ManyPes, OneAsksAll) { EXPECT_GT(star(16384, kOne, "one asks all"), 2000); }
TEST(ManyPes, AllAskOne) { EXPECT_GT(star(16384, kAll, "all ask one"), 2000); }
TEST(SlowManyPes, BothAtOnce) { EXPECT_GT(star(16384, kBoth, "both at once"), 1500); }

TEST(SlowManyPes, NoneIsGivenUpWhenQpsTakeFiveTimesAsLong) {
  EXPECT_GT(star(16384, kBoth, "both at once, 2 ms a QP", {750us, 1250us}), 300);
}

TEST(Connector, AllAskAll) {
  Simulation simulation(64);
  for (int32_t pair = 0; pair < 64 * 64; ++pair) simulation.request(pair / 64, pair % 64);
  simulation.run();
  EXPECT_EQ(simulation.given_up.size() + simulation.unconnected(), 0U);
}

TEST(Connector, DeadPeersAreGivenUpInTimeAndDoNotHoldUpOthers) {
  Simulation simulation(400);
  for (int32_t pe = 1; pe < 400; ++pe) {
    if (pe <= 300) simulation.dead.insert(pe);
    simulation.request(0, pe);
  }
  EXPECT_NEAR(simulation.run(), 24, 2);
  EXPECT_EQ(simulation.given_up, simulation.dead);
  EXPECT_EQ(simulation.unconnected(), 300U);
  EXPECT_LT(simulation.last_connection, Time(1s));
}

TEST(Connector, NoTimeCountsAgainstAStoppedPeer) {
  Simulation simulation(2);
  simulation.dead = {1};
  simulation.stopped_until = Time(100s);
  simulation.request(0, 1);
  EXPECT_NEAR(simulation.run(), 115, 2);
}

}  // namespace
}  // namespace isomem::ibrc
