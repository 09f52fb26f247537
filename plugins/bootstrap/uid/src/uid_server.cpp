// The server's thread, its listening sockets and its side of the handshake.
#include "uid_server.hpp"

#include <sys/resource.h>

#include <atomic>
#include <boost/asio/read.hpp>
#include <boost/asio/steady_timer.hpp>
#include <isomem/support/star/server.hpp>
#include <isomem/support/thread.hpp>
#include <list>
#include <map>
#include <mutex>

#include "network.hpp"

namespace isomem::bootstrap {
namespace {

using support::AsyncDescriptor;
using ErrorCode = boost::system::error_code;

// These bound what strangers can make the server hold. A PE that is dropped connects again.
constexpr size_t kMaxUnauthenticated = 128;
constexpr std::chrono::seconds kHandshakeTimeout{10};

// A new socket's buffer always has room for the handshake. A failure shows in the next read.
template <class Message>
void send_message(AsyncDescriptor& socket, const Message& message) {
  ::send(socket.native_handle(), &message, sizeof message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

// The server needs a descriptor for each PE.
void raise_open_file_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::min(limit.rlim_max, 2 * limit.rlim_cur);
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

struct Listener {
  AsyncDescriptor socket;
  asio::steady_timer retry_timer;
};

struct Client {
  AsyncDescriptor socket;
  asio::steady_timer timeout;
  Handshake handshake{};
  Handshake::Hello hello{};
};

// An id that some of its PEs have yet to join.
struct PendingJob {
  UniqueId id;
  Hmac hmac;
  std::shared_ptr<star::StarServer> star;  // Made when the first PE joins.
  int32_t joined = 0;
};

class UidServer {
 public:
  // The API has no call that frees an id, so the server lasts as long as the process.
  static UidServer& of_this_process() {
    UidServer* known = current_;
    if (known != nullptr && known->process_ == ::getpid()) return *known;
    // A server that was inherited through fork has no thread, and its sockets are the parent's.
    auto fresh = std::make_unique<UidServer>();
    return current_.compare_exchange_strong(known, fresh.get()) ? *fresh.release() : *known;
  }

  static bool is_serving(const ServerAddress& server) {
    UidServer* self = current_;
    if (self == nullptr || self->process_ != ::getpid()) return false;
    const std::lock_guard lock(self->mutex_);
    return self->pending_jobs_.contains(server.job);
  }

  ServerAddress serve(const UniqueId& id, Hmac hmac) {
    const std::lock_guard lock(mutex_);
    if (!has_thread_) start_thread();
    ServerAddress server = id.server;
    std::shared_ptr<Listener>& listener = listeners_[server.address];
    Address bound = server.address;
    if (server.binds_all_interfaces != 0) bound.ip = {};
    if (!listener) listener = listen(bound);
    server.address.port = local_address(listener->socket.native_handle()).port;
    pending_jobs_.insert_or_assign(server.job, PendingJob{id, hmac});
    return server;
  }

 private:
  void start_thread() {
    loop_.get_executor().on_work_started();  // Keeps run() from returning when nothing is pending.
    support::start_thread("isomem-uid", [this] {
      // A handler that throws drops the connection that it holds, and that PE reports it or
      // retries.
      for (;;) support::ignore_errors([this] { loop_.run(); });
    }).detach();
    has_thread_ = true;
  }

  std::shared_ptr<Listener> listen(const Address& address) {
    support::Descriptor socket = open_socket(address);
    support::set_socket_option(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
    const Tcp::endpoint endpoint = to_endpoint(address);
    const std::string what = fmt::format("cannot listen for the other PEs on {}", to_text(address));
    support::checked(::bind(socket.get(), endpoint.data(), endpoint.size()), what);
    support::checked(::listen(socket.get(), SOMAXCONN), what);
    auto listener = std::make_shared<Listener>(
        Listener{AsyncDescriptor(loop_, socket.release()), asio::steady_timer(loop_)});
    await_client(listener);
    return listener;
  }

  void await_client(const std::shared_ptr<Listener>& listener) {
    support::when_readable(listener->socket, [this, listener] {
      if (listener->socket.is_open()) accept_client(listener);
    });
  }

  // It accepts only one, so that a flood of connections cannot starve the jobs that are running.
  void accept_client(const std::shared_ptr<Listener>& listener) {
    support::Descriptor socket(::accept4(listener->socket.native_handle(), nullptr, nullptr,
                                         SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (socket.is_open() || errno == EAGAIN) {
      await_client(listener);
      if (socket.is_open()) start_handshake(std::move(socket));
      return;
    }
    if (errno == EMFILE) raise_open_file_limit();
    listener->retry_timer.expires_after(std::chrono::milliseconds(20));
    listener->retry_timer.async_wait(
        [this, listener](const ErrorCode&) { await_client(listener); });
  }

  void start_handshake(support::Descriptor socket) {
    const auto close = [](const std::weak_ptr<Client>& weak) {
      ErrorCode ignored;
      if (const std::shared_ptr<Client> client = weak.lock()) client->socket.close(ignored);
    };
    unauthenticated_.remove_if([](const std::weak_ptr<Client>& weak) { return weak.expired(); });
    if (unauthenticated_.size() == kMaxUnauthenticated) {
      close(unauthenticated_.front());
      unauthenticated_.pop_front();
    }

    tune_connection(socket.get());
    const auto client = std::make_shared<Client>(Client{
        AsyncDescriptor(loop_, socket.release()), asio::steady_timer(loop_, kHandshakeTimeout)});
    unauthenticated_.emplace_back(client);
    client->timeout.async_wait(
        [close, weak = unauthenticated_.back()](const ErrorCode&) { close(weak); });
    send_message(client->socket, client->handshake.make_challenge());
    asio::async_read(client->socket, asio::buffer(&client->hello, sizeof client->hello),
                     [this, client](const ErrorCode& error, size_t) {
                       if (!error && client->socket.is_open()) authenticate(*client);
                     });
  }

  void authenticate(Client& client) {
    const JoinRequest& request = client.hello.identity;
    const auto refuse = [&] {
      send_message(client.socket, Handshake::Reply{{JoinResult::kUnknownId}});
    };
    const std::lock_guard lock(mutex_);
    const auto found = pending_jobs_.find(request.job);
    if (found == pending_jobs_.end()) return refuse();
    PendingJob& job = found->second;
    const support::SigningKey key(job.hmac, job.id.secret.data());
    if (!client.handshake.verify(key, client.hello) || !request.is_valid()) return refuse();

    if (!job.star) job.star = std::make_shared<star::StarServer>(loop_, request.count);
    const JoinResult result{request.count != job.star->count()    ? JoinResult::kCountDiffers
                            : job.star->is_expected(request.rank) ? JoinResult::kAccepted
                                                                  : JoinResult::kRankTaken,
                            job.star->count()};
    send_message(client.socket, client.handshake.make_reply(key, result));
    if (result.code == JoinResult::kAccepted) return add_to_job(job, client);
    // The client holds the secret, so it is one of the PEs, and the job cannot start without it.
    job.star->fail(ISOMEM_ERROR_INVALID_VALUE, describe_conflict(request, result));
  }

  void add_to_job(PendingJob& job, Client& client) {
    const JoinRequest& request = client.hello.identity;
    if (request.owns_server != 0) job.star->set_owner(request.rank);
    job.star->add_client(request.rank, support::Descriptor(client.socket.release()));
    if (++job.joined < job.star->count()) return;
    const ServerAddress server = job.id.server;
    pending_jobs_.erase(server.job);
    if (server.is_fixed == 0) return;
    // Frees the user's port for the next job.
    if (const auto entry = listeners_.extract(server.address)) entry.mapped()->socket.close();
  }

  static inline std::atomic<UidServer*> current_;

  const pid_t process_ = ::getpid();
  support::EventLoop loop_;
  std::list<std::weak_ptr<Client>> unauthenticated_;  // Oldest first. Only the thread uses it.

  std::mutex mutex_;  // Guards the members below.
  bool has_thread_ = false;
  std::map<Address, std::shared_ptr<Listener>> listeners_;  // By the address that was asked for.
  std::map<uint64_t, PendingJob> pending_jobs_;             // By ServerAddress::job.
};

}  // namespace

ServerAddress serve_id(const UniqueId& id, Hmac hmac) {
  return UidServer::of_this_process().serve(id, hmac);
}

bool is_served_here(const ServerAddress& server) { return UidServer::is_serving(server); }

}  // namespace isomem::bootstrap
