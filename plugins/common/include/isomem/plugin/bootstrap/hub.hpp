// The centre of a job's star of connections, from open to close. It runs the allgathers, knows who
// is missing from one, and tells every PE of a loss. shmem-run and the uid plugin each host one.
#pragma once

#include <isomem/abi/bootstrap.h>
#include <isomem/plugin/bootstrap/channel.hpp>
#include <isomem/plugin/bootstrap/words.hpp>

#include <sys/epoll.h>

#include <functional>

namespace isomem::bootstrap {

class Hub {
 public:
  using Observer = std::function<void(const isomem_job_event&)>;

  explicit Hub(int32_t count, Observer observer = {})
      : members_(count), observer_(std::move(observer)) {}

  int32_t count() const { return static_cast<int32_t>(members_.size()); }
  bool awaits(int32_t pe) const { return !members_[pe].channel && !members_[pe].gone; }
  bool is_over() const { return gone_ == count(); }

  // Readable when serve() has work.
  int descriptor() const { return epoll_.get(); }

  // `is_host`: the hub lives in this PE's process, and ends with it.
  void admit(int32_t pe, Descriptor socket, bool is_host = false) {
    Member& member = members_[pe];
    member.channel.emplace(std::move(socket), kMaxRecordBytes);
    watch(pe, EPOLL_CTL_ADD);
    if (is_host) host_ = pe;
    for (const Encoded& frame : news_) send(pe, frame);
  }

  // Never blocks.
  void serve() {
    std::array<epoll_event, 256> events;
    int ready = 0;
    do {
      ready = ::epoll_wait(epoll_.get(), events.data(), events.size(), 0);
      for (int index = 0; index < ready; ++index) attend(static_cast<int>(events[index].data.u32));
    } while (ready == static_cast<int>(events.size()));
    release_host();
  }

  // The PE's process has ended, whether or not a child of it still holds the socket.
  void bury(int32_t pe) {
    attend(pe);
    if (!members_[pe].gone) lose(pe);
  }

  // Fails the present allgather and all later ones. The first cause stands.
  void fail(isomem_status status, const std::string& cause) {
    if (std::exchange(failed_, true)) return;
    announce(encode({.kind = Kind::kFailed, .value = status}, cause));
  }

  // Tells every PE that `pe` has ended the job.
  void end_job(int32_t pe, int32_t status) {
    if (std::exchange(ended_, true)) return;
    if (observer_) observer_({ISOMEM_JOB_EVENT_EXIT, pe, status});
    announce(encode({Kind::kEnded, pe, status}));
    fail(ISOMEM_ERROR_PEER_FAILED, ended_the_job(pe, status));
  }

 private:
  struct Member {
    std::optional<Channel> channel;
    bool gone = false;
    bool arrived = false;  // At the present allgather.
    bool watched_for_room = false;
  };

  void attend(int32_t pe) {
    Member& member = members_[pe];
    if (!member.channel) return;
    member.channel->flush();
    watch(pe, EPOLL_CTL_MOD);
    bool connected = false;
    try {
      connected = member.channel->receive([&](const Frame& frame) { handle(pe, frame); });
    } catch (const support::Error& failure) {
      fail(failure.status(), std::string(failure.what()) + " from " + name_pe(pe));
    }
    if (!connected && !member.gone) lose(pe);
    if (!connected || (member.gone && pe != host_)) disconnect(pe);
  }

  void handle(int32_t pe, const Frame& frame) {
    const Member& member = members_[pe];
    if (member.gone) return;
    switch (frame.kind) {
      case Kind::kRecord: return gather(pe, frame.body);
      case Kind::kAsk:
        if (!member.arrived) return;  // The question crossed the result.
        return send(pe, encode({Kind::kMissing}, std::exchange(asked_, true) ? "" : missing()));
      case Kind::kGiveUp:
        if (member.arrived) fail(ISOMEM_ERROR_TIMED_OUT, std::string(frame.body) + missing());
        return;
      case Kind::kEndJob: return end_job(pe, frame.value);
      case Kind::kGoodbye:
        mark_gone(pe);
        if (pe == host_) announce(encode({Kind::kClosing}));
        return fail(ISOMEM_ERROR_PEER_FAILED, name_pe(pe) + " has finalized or failed to init");
      default:
        throw support::Error(ISOMEM_ERROR_NETWORK, "an unexpected bootstrap message arrived");
    }
  }

  void gather(int32_t pe, std::string_view record) {
    if (failed_) return;
    if (members_[pe].arrived || record.size() * members_.size() > kMaxGatheredBytes) {
      throw support::Error(ISOMEM_ERROR_NETWORK, "an extra or oversized bootstrap record arrived");
    }
    if (arrived_ == 0) {
      first_ = pe;
      records_.resize(record.size() * members_.size());
    } else if (record.size() * members_.size() != records_.size()) {
      return fail(ISOMEM_ERROR_SYMMETRY,
                  "the PEs are in different calls: in one bootstrap exchange " + name_pe(first_) +
                      " gave " + std::to_string(records_.size() / members_.size()) + " bytes and " +
                      name_pe(pe) + " gave " + std::to_string(record.size()));
    }
    record.copy(records_.data() + pe * record.size(), record.size());
    members_[pe].arrived = true;
    if (++arrived_ < count()) return;
    arrived_ = 0;
    asked_ = false;
    for (Member& member : members_) member.arrived = false;
    broadcast(encode({Kind::kGathered}, records_));
  }

  std::string missing() const {
    return never_came(name_pes(count(), [&](int32_t pe) { return !members_[pe].arrived; }));
  }

  void lose(int32_t pe) {
    mark_gone(pe);
    disconnect(pe);
    if (ended_) return;  // They all go now.
    if (observer_) observer_({ISOMEM_JOB_EVENT_PEER_LOST, pe, 0});
    announce(encode({Kind::kLost, pe}));
    fail(ISOMEM_ERROR_PEER_FAILED, went_away(pe));
  }

  void mark_gone(int32_t pe) {
    members_[pe].gone = true;
    ++gone_;
  }

  void disconnect(int32_t pe) {
    std::optional<Channel>& channel = members_[pe].channel;
    if (!channel) return;
    // Closing alone does neither of these while a forked child holds a copy.
    ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, channel->descriptor(), nullptr);
    ::shutdown(channel->descriptor(), SHUT_RDWR);
    channel.reset();
  }

  // The host waits in close() until it is cut off, so that it cannot take unsent results with it.
  void release_host() {
    if (host_ < 0 || !members_[host_].gone) return;
    const auto busy = [](const Member& member) {
      return member.channel && member.channel->has_unsent();
    };
    if (std::none_of(members_.begin(), members_.end(), busy)) disconnect(host_);
  }

  // A broadcast that also reaches those who come later.
  void announce(const Encoded& frame) {
    news_.push_back(frame);
    broadcast(frame);
  }

  // The host hears last, since it may exit on what it hears.
  void broadcast(const Encoded& frame) {
    for (int32_t step = 1; step <= count(); ++step) send((host_ + step) % count(), frame);
  }

  void send(int32_t pe, const Encoded& frame) {
    Member& member = members_[pe];
    if (!member.channel || member.gone) return;
    member.channel->send(frame);
    watch(pe, EPOLL_CTL_MOD);
  }

  void watch(int32_t pe, int operation) {
    Member& member = members_[pe];
    if (!member.channel) return;
    const bool wants_room = member.channel->has_unsent();
    if (operation == EPOLL_CTL_MOD && wants_room == member.watched_for_room) return;
    member.watched_for_room = wants_room;
    epoll_event event{.events = wants_room ? EPOLLIN | EPOLLOUT : EPOLLIN,
                      .data = {.u32 = static_cast<uint32_t>(pe)}};
    checked(::epoll_ctl(epoll_.get(), operation, member.channel->descriptor(), &event),
            "epoll_ctl");
  }

  Descriptor epoll_{checked(::epoll_create1(EPOLL_CLOEXEC), "epoll_create1")};
  std::vector<Member> members_;
  Observer observer_;
  std::vector<Encoded> news_;
  int32_t host_ = -1;
  int32_t gone_ = 0;
  bool failed_ = false;
  bool ended_ = false;

  // The present allgather.
  std::string records_;
  int32_t arrived_ = 0;
  int32_t first_ = 0;
  bool asked_ = false;
};

}  // namespace isomem::bootstrap
