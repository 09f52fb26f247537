#include "health/control/control_plane.hpp"

#include <algorithm>
#include <isomem/support/agreement.hpp>
#include <isomem/support/services.hpp>

namespace isomem::runtime {

using namespace std::chrono_literals;

Links::Links(const Membership& members) : members_(members) {
  if (count() == 1) return;
  const isomem_job& job = members.job;
  const auto try_to_open = [&](auto& link, const char* where, auto open) {
    try {
      open();
    } catch (const support::Error& failure) {
      link.reset();
      support::allgather(*job.world, '\0');  // Throws if it was the bootstrap that failed.
      if (me() != 0) return;
      support::log(*job.services, ISOMEM_LOG_WARN, "health",
                   std::string("PEs cannot watch each other ") + where +
                       ", so only the launcher will notice a dead one there: " + failure.what());
    }
  };
  try_to_open(local_, "within a node",
              [&] { support::all_or_none(*job.world, [&] { local_.emplace(job); }); });
  if (members.node_size < count()) {
    try_to_open(remote_, "across nodes", [&] { remote_.emplace(job, members.node_rank); });
  }
  if (local_) watch_processes();
}

// A few watchers a process are enough, since they tell everyone.
void Links::watch_processes() {
  constexpr size_t kMaxWatched = 8;
  const HostIdentity& host = members_.places[me()].host;
  for (int32_t step = 1; step < count() && processes_.size() < kMaxWatched; ++step) {
    const int32_t pe = (me() + step) % count();
    const Place& place = members_.places[pe];
    if (!members_.is_local(pe) || place.host.pid_namespace != host.pid_namespace) continue;
    ProcessWatch process(pe, place.pid);
    if (process.descriptor() >= 0) processes_.push_back(std::move(process));
  }
}

bool Links::reaches(int32_t pe) const {
  return pe != me() && !lost_.contains(pe) &&
         (members_.is_local(pe) ? local_.has_value() : remote_.has_value());
}

void Links::send(int32_t pe, Note note) {
  if (!reaches(pe)) return;
  note.from = me();
  note.to = pe;
  if (note.has(Note::kWantsReceipt) && note.kind != Note::Kind::kPing) unconfirmed_.insert(pe);
  if (members_.is_local(pe)) {
    if (local_) local_->send(note);
  } else if (remote_) {
    remote_->send(note);
  }
}

void Links::broadcast(const Note& note) {
  for (int32_t step = 1; step < count(); ++step) send((me() + step) % count(), note);
}

void Links::proclaim(Note note) {
  note.flags |= Note::kWantsReceipt;
  broadcast(note);
}

// A connection, once made, tells of its own end. Datagrams tell only when one is sent.
void Links::keep_watch_on(int32_t pe) {
  if (pe == me() || std::ranges::count(processes_, pe, &ProcessWatch::pe) != 0) return;
  const bool local = members_.is_local(pe);
  if (pe == watched_ && (!local || Clock::now() < next_ping_)) return;
  watched_ = pe;
  next_ping_ = Clock::now() + 500ms;
  send(pe, {.kind = Note::Kind::kPing, .flags = local ? 0 : uint32_t{Note::kWantsReceipt}});
}

std::vector<Loss> Links::ended_processes() {
  std::vector<Loss> losses;
  Alarms alarms{.longest = 0ms};
  for (const ProcessWatch& process : processes_) alarms.add(process.descriptor());
  alarms.sleep();
  for (size_t at = processes_.size(); at-- > 0;) {
    if ((alarms.descriptors[at].revents & (POLLIN | POLLHUP)) == 0) continue;
    losses.push_back(processes_[at].loss());
    processes_.erase(processes_.begin() + static_cast<ptrdiff_t>(at));
  }
  return losses;
}

News Links::exchange() {
  News news{.losses = ended_processes()};  // First, so that their last words are not missed.
  members_.stops.send_pings(Clock::now(), [&](int32_t pe) {
    send(pe, {.kind = Note::Kind::kPing, .flags = Note::kWantsReceipt});
    return reaches(pe);
  });
  if (local_) local_->exchange(news);
  if (remote_) remote_->exchange(news);
  std::erase_if(news.notes, [&](const Note& note) {
    return note.from < 0 || note.from >= count() || note.subject >= count();
  });
  for (const Note& note : news.notes) {
    members_.stops.clear(note.from);
    if (note.has(Note::kWantsReceipt)) {
      send(note.from, {note.kind == Note::Kind::kPing ? Note::Kind::kPing : Note::Kind::kReceipt});
    }
    const auto awaited = unconfirmed_.find(note.from);
    if (note.kind == Note::Kind::kReceipt && awaited != unconfirmed_.end()) {
      unconfirmed_.erase(awaited);
    }
  }
  for (const Loss& loss : news.losses) {
    lost_.insert(loss.pe);
    members_.stops.clear(loss.pe);
    unconfirmed_.erase(loss.pe);
  }
  return news;
}

void Links::add_alarms(Alarms& alarms) {
  for (const ProcessWatch& process : processes_) alarms.add(process.descriptor());
  if (local_) alarms.add(local_->descriptor());
  if (remote_) alarms.add(remote_->descriptor());
  if ((local_ && local_->has_unsent()) || (remote_ && alarms.descriptors.back().fd < 0)) {
    alarms.longest = std::min(alarms.longest, 2ms);
  }
}

void Links::close() {
  local_.reset();
  remote_.reset();
  processes_.clear();
}

}  // namespace isomem::runtime
