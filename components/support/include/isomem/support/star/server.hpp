// The server to which all PEs of a job are connected, from the open of their bootstrap to its
// close. It runs their allgathers, knows which PEs are missing from one, and tells all PEs when one
// is lost. It runs in shmem-run, or in one of the PEs with the uid bootstrap.
#pragma once

#include <isomem/abi/bootstrap.h>

#include <algorithm>
#include <functional>
#include <isomem/support/descriptor.hpp>
#include <isomem/support/event_loop.hpp>
#include <isomem/support/pe_names.hpp>
#include <isomem/support/star/channel.hpp>
#include <isomem/support/star/messages.hpp>
#include <vector>

namespace isomem::star {

// Make it with std::make_shared: the event loop keeps it alive while any PE is connected.
class StarServer : public std::enable_shared_from_this<StarServer> {
 public:
  using Observer = std::function<void(const isomem_job_event&)>;

  StarServer(support::EventLoop& loop, int32_t count, Observer observer = {})
      : loop_(loop), clients_(count), observer_(std::move(observer)) {}

  int32_t count() const { return static_cast<int32_t>(clients_.size()); }
  bool is_expected(int32_t pe) const { return !clients_[pe].connection && !clients_[pe].has_left; }
  bool have_all_left() const { return left_ == count(); }

  // Says that the server runs in the process of `pe`, and so ends with it.
  void set_owner(int32_t pe) { owner_ = pe; }

  void add_client(int32_t pe, support::Descriptor socket) {
    const int number = socket.get();
    clients_[pe].connection.emplace(
        Connection{support::AsyncDescriptor(loop_, number), Channel(number, kMaxRecordBytes)});
    socket.release();
    await_input(pe);
    for (const EncodedFrame& frame : announcements_) send(pe, frame);
  }

  // The connection may outlive the PE's process, if a child of that process has inherited it.
  void on_process_exit(int32_t pe) {
    serve(pe);
    if (!clients_[pe].has_left) on_lost(pe);
  }

  // Fails the present allgather and all later ones. Only the first cause is reported.
  void fail(isomem_status status, const std::string& cause) {
    if (std::exchange(failed_, true)) return;
    announce(encode({.kind = Kind::kFailed, .value = status}, cause));
  }

 private:
  struct Connection {
    support::AsyncDescriptor socket;
    Channel channel;
    bool awaits_writable = false;
  };
  struct Client {
    std::optional<Connection> connection;
    bool has_left = false;
    bool has_arrived = false;  // It has sent its record for the present allgather.
  };

  void await_input(int32_t pe) {
    if (!clients_[pe].connection) return;
    support::when_readable(clients_[pe].connection->socket, [self = shared_from_this(), pe] {
      self->serve(pe);
      self->await_input(pe);
    });
  }

  void await_writable_if_needed(int32_t pe) {
    Connection& connection = *clients_[pe].connection;
    if (!connection.channel.has_unsent() || std::exchange(connection.awaits_writable, true)) return;
    connection.socket.async_wait(support::AsyncDescriptor::wait_write,
                                 [self = shared_from_this(), pe](const boost::system::error_code&) {
                                   if (!self->clients_[pe].connection) return;
                                   self->clients_[pe].connection->awaits_writable = false;
                                   self->serve(pe);
                                 });
  }

  // Sends and receives all that it can without blocking.
  void serve(int32_t pe) {
    Client& client = clients_[pe];
    if (!client.connection) return;
    Channel& channel = client.connection->channel;
    channel.flush();
    await_writable_if_needed(pe);
    bool connected = false;
    isomem_error error;
    const isomem_status status = support::to_status(&error, [&] {
      connected = channel.receive([&](const Frame& frame) { handle(pe, frame); });
    });
    if (status != ISOMEM_OK) fail(status, fmt::format("{} from PE {}", error.message, pe));
    if (!connected && !client.has_left) on_lost(pe);
    if (!connected || (client.has_left && pe != owner_)) disconnect(pe);
    release_owner();
  }

  void handle(int32_t pe, const Frame& frame) {
    const Client& client = clients_[pe];
    if (client.has_left) return;
    switch (frame.kind) {
      case Kind::kRecord: return gather(pe, frame.body);
      case Kind::kQueryMissing:
        if (!client.has_arrived) return;  // The allgather completed while the query was in flight.
        return send(pe, encode({Kind::kMissing}, std::exchange(queried_, true) ? "" : missing()));
      case Kind::kTimedOut:
        if (!client.has_arrived) return;
        return fail(ISOMEM_ERROR_TIMED_OUT, fmt::format("{}{}", frame.body, missing()));
      case Kind::kEndJob: return end_job(pe, frame.value);
      case Kind::kGoodbye:
        mark_left(pe);
        if (pe == owner_) announce(encode({Kind::kClosing}));
        return fail(ISOMEM_ERROR_PEER_FAILED,
                    fmt::format("PE {} has finalized or failed to init", pe));
      default: throw unexpected_frame();
    }
  }

  void gather(int32_t pe, std::string_view record) {
    if (failed_) return;
    if (clients_[pe].has_arrived || record.size() * clients_.size() > kMaxGatheredBytes) {
      throw support::Error(ISOMEM_ERROR_NETWORK, "an extra or oversized bootstrap record arrived");
    }
    if (arrived_ == 0) {
      first_to_arrive_ = pe;
      records_.resize(record.size() * clients_.size());
    } else if (record.size() * clients_.size() != records_.size()) {
      return fail(ISOMEM_ERROR_SYMMETRY,
                  fmt::format("the PEs are in different calls: in one bootstrap exchange PE {} "
                              "gave {} bytes and PE {} gave {}",
                              first_to_arrive_, records_.size() / count(), pe, record.size()));
    }
    record.copy(records_.data() + pe * record.size(), record.size());
    clients_[pe].has_arrived = true;
    if (++arrived_ < count()) return;
    arrived_ = 0;
    queried_ = false;
    for (Client& client : clients_) client.has_arrived = false;
    broadcast(encode({Kind::kGathered}, records_));
  }

  std::string missing() const {
    return never_came(
        support::pe_names_where(count(), [&](int32_t pe) { return !clients_[pe].has_arrived; }));
  }

  void end_job(int32_t pe, int32_t status) {
    if (std::exchange(ended_, true)) return;
    if (observer_) observer_({ISOMEM_JOB_EVENT_EXIT, pe, status});
    announce(encode({Kind::kEnded, pe, status}));
    fail(ISOMEM_ERROR_PEER_FAILED, ended_the_job(pe, status));
  }

  void on_lost(int32_t pe) {
    mark_left(pe);
    disconnect(pe);
    if (ended_) return;  // After end_job, every PE is expected to exit without a goodbye.
    if (observer_) observer_({ISOMEM_JOB_EVENT_PEER_LOST, pe, 0});
    announce(encode({Kind::kLost, pe}));
    fail(ISOMEM_ERROR_PEER_FAILED, went_away(pe));
  }

  void mark_left(int32_t pe) {
    clients_[pe].has_left = true;
    ++left_;
  }

  void disconnect(int32_t pe) {
    std::optional<Connection>& connection = clients_[pe].connection;
    if (!connection) return;
    // Closing alone would not end the connection while a forked child holds a copy of the socket.
    ::shutdown(connection->socket.native_handle(), SHUT_RDWR);
    connection.reset();
  }

  // After its goodbye, the owner waits until the server disconnects it. That keeps its process
  // alive until the other PEs' results have been sent.
  void release_owner() {
    if (owner_ < 0 || !clients_[owner_].has_left || !clients_[owner_].connection) return;
    const auto has_unsent = [](const Client& client) {
      return client.connection && client.connection->channel.has_unsent();
    };
    if (std::ranges::none_of(clients_, has_unsent)) disconnect(owner_);
  }

  // A broadcast that also reaches the PEs that connect later.
  void announce(const EncodedFrame& frame) {
    announcements_.push_back(frame);
    broadcast(frame);
  }

  // The owner is sent the frame last, because it may exit as soon as it has read it.
  void broadcast(const EncodedFrame& frame) {
    for (int32_t step = 1; step <= count(); ++step) send((owner_ + step) % count(), frame);
  }

  void send(int32_t pe, const EncodedFrame& frame) {
    Client& client = clients_[pe];
    if (!client.connection || client.has_left) return;
    client.connection->channel.send(frame);
    await_writable_if_needed(pe);
  }

  support::EventLoop& loop_;
  std::vector<Client> clients_;
  Observer observer_;
  std::vector<EncodedFrame> announcements_;
  int32_t owner_ = -1;
  int32_t left_ = 0;
  bool failed_ = false;
  bool ended_ = false;

  // The present allgather.
  std::string records_;
  int32_t arrived_ = 0;
  int32_t first_to_arrive_ = 0;
  bool queried_ = false;
};

}  // namespace isomem::star
