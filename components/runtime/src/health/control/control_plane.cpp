#include "health/control/control_plane.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <isomem/support/agreement.hpp>
#include <isomem/support/services.hpp>

namespace isomem::runtime {

using namespace std::chrono_literals;

ControlPlane::ControlPlane(const Membership& members) : members_(members) {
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
                   fmt::format("PEs cannot watch each other {}, so only the launcher will notice a "
                               "dead one there: {}",
                               where, failure.what()));
    }
  };
  try_to_open(local_, "within a node",
              [&] { support::all_or_none(*job.world, [&] { local_.emplace(job); }); });
  if (members.node_size < count()) {
    try_to_open(remote_, "across nodes", [&] { remote_.emplace(job, members.node_rank); });
  }
  if (local_) watch_processes();
}

bool ControlPlane::sees_process(int32_t pe) const {
  const auto& locations = members_.locations;
  return members_.is_local(pe) &&
         locations[pe].host.pid_namespace == locations[me()].host.pid_namespace;
}

// Each PE watches only its next few local neighbours, since a death is broadcast to all.
void ControlPlane::watch_processes() {
  constexpr size_t kMaxWatched = 8;
  for (int32_t step = 1; step < count() && processes_.size() < kMaxWatched; ++step) {
    const int32_t pe = (me() + step) % count();
    if (!sees_process(pe)) continue;
    ProcessWatch process(pe, members_.locations[pe].pid);
    if (process.descriptor() >= 0) processes_.push_back(std::move(process));
  }
}

bool ControlPlane::reaches(int32_t pe) const {
  return pe != me() && !lost_.contains(pe) &&
         (members_.is_local(pe) ? local_.has_value() : remote_.has_value());
}

void ControlPlane::send(int32_t pe, ControlMessage message) {
  if (!reaches(pe)) return;
  message.from = me();
  message.to = pe;
  if (message.has(ControlMessage::kWantsAck) && message.kind != ControlMessage::kHeartbeat)
    unacked_.insert(pe);
  if (local_ && members_.is_local(pe)) return local_->send(message);
  if (remote_) remote_->send(message);
}

void ControlPlane::broadcast(const ControlMessage& message) {
  for (int32_t step = 1; step < count(); ++step) send((me() + step) % count(), message);
}

void ControlPlane::broadcast_with_ack(ControlMessage message) {
  message.flags |= ControlMessage::kWantsAck;
  broadcast(message);
}

// A TCP connection reports its own end, so a remote PE needs just one heartbeat to open it. A local
// PE without a pidfd needs periodic ones, since only a send shows that its socket is gone.
void ControlPlane::send_heartbeat(int32_t pe) {
  if (pe == me() || std::ranges::count(processes_, pe, &ProcessWatch::pe) != 0) return;
  const bool local = members_.is_local(pe);
  if (pe == watched_ && (!local || Clock::now() < next_heartbeat_)) return;
  watched_ = pe;
  next_heartbeat_ = Clock::now() + 500ms;
  send(pe, {.kind = ControlMessage::kHeartbeat,
            .flags = local ? 0 : uint32_t{ControlMessage::kWantsAck}});
}

ControlEvents ControlPlane::exchange() {
  ControlEvents events;
  // Processes are checked before receiving, so that no PE's last message is missed.
  std::erase_if(processes_, [&](const ProcessWatch& process) {
    if (!process.has_ended()) return false;
    events.losses.push_back(process.loss());
    return true;
  });
  members_.stops.send_heartbeats(Clock::now(), [&](int32_t pe) {
    send(pe, {.kind = ControlMessage::kHeartbeat, .flags = ControlMessage::kWantsAck});
    return reaches(pe);
  });
  if (local_) local_->exchange(events);
  if (remote_) remote_->exchange(events);
  std::erase_if(events.messages, [&](const ControlMessage& message) {
    return message.from < 0 || message.from >= count() || message.subject >= count();
  });
  for (const ControlMessage& message : events.messages) {
    members_.stops.clear(message.from);
    if (message.has(ControlMessage::kWantsAck)) {
      send(message.from, {message.kind == ControlMessage::kHeartbeat ? ControlMessage::kHeartbeat
                                                                     : ControlMessage::kAck});
    }
    const auto awaited = unacked_.find(message.from);
    if (message.kind == ControlMessage::kAck && awaited != unacked_.end()) {
      unacked_.erase(awaited);
    }
  }
  for (const PeerLoss& loss : events.losses) {
    lost_.emplace(loss.pe, loss.kind);
    members_.stops.clear(loss.pe);
    unacked_.erase(loss.pe);
  }
  return events;
}

void ControlPlane::add_descriptors(PollSet& poll_set) {
  for (const ProcessWatch& process : processes_) poll_set.add(process.descriptor());
  if (local_) poll_set.add(local_->descriptor());
  if (remote_) poll_set.add(remote_->descriptor());
  if ((local_ && local_->has_unsent()) || (remote_ && poll_set.descriptors.back().fd < 0)) {
    poll_set.timeout = std::min(poll_set.timeout, 2ms);
  }
}

void ControlPlane::close_local() {
  local_.reset();
  processes_.clear();
}

bool ControlPlane::has_ended(int32_t pe) const {
  if (sees_process(pe)) return ProcessWatch(pe, members_.locations[pe].pid).has_ended();
  const auto loss = lost_.find(pe);
  return !members_.is_local(pe) && loss != lost_.end() &&
         loss->second != PeerLoss::Kind::kUnreachable;
}

}  // namespace isomem::runtime
