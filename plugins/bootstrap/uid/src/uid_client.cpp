// The client's side of the handshake, and its retries.
#include "uid_client.hpp"

#include <thread>

#include <isomem/support/fail.hpp>

#include "network.hpp"

namespace isomem::bootstrap {
namespace {

class UidClient {
 public:
  UidClient(const UniqueId& id, Hmac hmac, StallTimer& timer)
      : server_(id.server), key_(hmac, id.secret.data()), timer_(timer) {}

  support::Descriptor join(const JoinRequest& request) {
    using std::chrono::milliseconds;
    for (milliseconds backoff(1); !try_to_join(request);
         backoff = std::min(2 * backoff, milliseconds(200))) {
      std::this_thread::sleep_until(std::min(Clock::now() + backoff, timer_.next_check()));
      check_timer();
    }
    return std::move(socket_);
  }

 private:
  // Returns false after a failure that a later attempt may not meet, and throws after any other.
  bool try_to_join(const JoinRequest& request) {
    Handshake handshake;
    Handshake::Challenge challenge{};
    if (!connect() || !receive(challenge)) return false;
    const std::optional<Handshake::Hello> hello = handshake.make_hello(key_, challenge, request);
    if (!hello) return retry_or_throw("is some other kind of server");
    ::send(socket_.get(), &*hello, sizeof *hello, MSG_NOSIGNAL);

    Handshake::Reply reply{};
    if (!receive(reply)) return false;
    if (reply.verdict.code == JoinResult::kUnknownId) {
      return retry_or_throw(
          "does not accept the id: all PEs must use the same one, and an id serves only one init");
    }
    if (!handshake.verify(key_, reply)) return retry_or_throw("does not hold the id's secret");
    if (reply.verdict.code == JoinResult::kAccepted) return true;
    throw support::Error(ISOMEM_ERROR_INVALID_VALUE, describe_conflict(request, reply.verdict));
  }

  bool connect() {
    socket_ = open_socket(server_.address);
    const Tcp::endpoint endpoint = to_endpoint(server_.address);
    int error = ::connect(socket_.get(), endpoint.data(), endpoint.size()) == 0 ? 0 : errno;
    if (error == EINPROGRESS) {
      await(POLLOUT);
      socklen_t size = sizeof error;
      ::getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    }
    // While nothing listens on a local port, TCP now and then connects a socket to itself.
    if (error == 0 && local_address(socket_.get()) == server_.address) error = ECONNREFUSED;
    if (error == ECONNREFUSED) {
      return retry_or_throw(server_.is_fixed != 0 ? "never came"
                                                  : "has ended, or is on another host");
    }
    if (error != 0) {
      return retry_or_throw(fmt::format(
          "cannot be reached ({}); see NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME", std::strerror(error)));
    }
    tune_connection(socket_.get());
    return true;
  }

  template <class Message>
  bool receive(Message& message) {
    for (size_t got = 0; got < sizeof message;) {
      await(POLLIN);
      const ssize_t count =
          ::recv(socket_.get(), reinterpret_cast<char*>(&message) + got, sizeof message - got, 0);
      if (count <= 0) return false;
      got += count;
    }
    return true;
  }

  // At a fixed address, PE 0 may not be listening yet. Any other server was listening before its id
  // existed, so a retry cannot help.
  bool retry_or_throw(const std::string& problem) {
    if (server_.is_fixed == 0) {
      support::fail(ISOMEM_ERROR_NETWORK, "{} {}", describe_server(server_), problem);
    }
    last_problem_ = problem;
    return false;
  }

  void await(short events) {
    while (!support::wait_for(socket_.get(), events, timer_.next_check())) check_timer();
  }

  void check_timer() {
    timer_.check(
        [&] { return fmt::format("{}, which {}", describe_server(server_), last_problem_); });
  }

  ServerAddress server_;
  support::SigningKey key_;
  StallTimer& timer_;
  support::Descriptor socket_;
  std::string last_problem_ = "does not answer";
};

}  // namespace

std::string describe_server(const ServerAddress& server) {
  return fmt::format("{} ({})",
                     server.is_fixed != 0 ? "PE 0" : "the process that made the unique id",
                     to_text(server.address));
}

support::Descriptor connect_to_server(const UniqueId& id, const JoinRequest& request, Hmac hmac,
                                      StallTimer& timer) {
  return UidClient(id, hmac, timer).join(request);
}

}  // namespace isomem::bootstrap
