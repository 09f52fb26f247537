// How one PE's monitor reaches the others', and learns that they are gone. For one thread at a
// time.
#pragma once

#include <poll.h>

#include <optional>
#include <set>

#include "health/control/local_link.hpp"
#include "health/control/process_watch.hpp"
#include "health/control/remote_link.hpp"
#include "membership.hpp"

namespace isomem::runtime {

// What to sleep on until there is news.
struct Alarms {
  std::vector<pollfd> descriptors;
  std::chrono::milliseconds longest;

  void add(int descriptor) { descriptors.push_back({descriptor, POLLIN, 0}); }
  void sleep() { poll(descriptors.data(), descriptors.size(), static_cast<int>(longest.count())); }
};

class Links {
 public:
  // Collective. A link that fails to open on one PE is dropped by all.
  explicit Links(const Membership& members);

  int32_t me() const { return members_.me(); }
  int32_t count() const { return members_.count(); }
  bool reaches(int32_t pe) const;

  // Notes to one PE arrive in order. They go out in exchange().
  void send(int32_t pe, Note note);
  void broadcast(const Note& note);
  // A broadcast whose receipts are counted.
  void proclaim(Note note);
  bool awaits_receipts() const { return !unconfirmed_.empty(); }

  // Makes sure that the loss of `pe` will show. Call it again and again.
  void keep_watch_on(int32_t pe);

  // Never blocks.
  News exchange();
  void add_alarms(Alarms& alarms);
  void close();

 private:
  void watch_processes();
  std::vector<Loss> ended_processes();

  const Membership& members_;
  std::optional<LocalLink> local_;
  std::optional<RemoteLink> remote_;
  std::vector<ProcessWatch> processes_;
  std::set<int32_t> lost_;
  std::multiset<int32_t> unconfirmed_;
  int32_t watched_ = -1;
  Clock::time_point next_ping_;
};

}  // namespace isomem::runtime
