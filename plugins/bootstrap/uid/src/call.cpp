#include "call.hpp"

#include "network.hpp"

#include <thread>

namespace isomem::bootstrap {
namespace {

class Call {
 public:
  Call(const UniqueId& id, Sign sign, Patience& patience)
      : venue_(id.venue), prover_(sign, id.secret), patience_(patience) {}

  Descriptor run(const Hello& hello) {
    using std::chrono::milliseconds;
    for (milliseconds pause(1); !attempt(hello); pause = std::min(2 * pause, milliseconds(200))) {
      std::this_thread::sleep_until(std::min(Clock::now() + pause, patience_.next_look()));
      mind_the_time();
    }
    return std::move(socket_);
  }

 private:
  // False if it is worth trying again.
  bool attempt(Hello hello) {
    Challenge challenge{};
    if (!connect() || !receive(challenge)) return false;
    if (challenge.protocol != kProtocol) return turned_away("is some other kind of server");
    hello.nonce = random_value<Nonce>();
    hello = prover_.prove(hello, challenge);
    ::send(socket_.get(), &hello, sizeof hello, MSG_NOSIGNAL);

    Welcome welcome{};
    if (!receive(welcome)) return false;
    if (welcome.answer == Answer::kUnknown) {
      return turned_away(
          "does not accept the id: all PEs must use the same one, and an id serves only one init");
    }
    if (!prover_.accepts(welcome, hello)) return turned_away("does not hold the id's secret");
    if (welcome.answer == Answer::kAdmitted) return true;
    throw support::Error(ISOMEM_ERROR_INVALID_VALUE,
                         describe_clash(welcome.answer, hello, welcome.count));
  }

  bool connect() {
    socket_ = open_socket(venue_.address);
    const Tcp::endpoint endpoint = to_endpoint(venue_.address);
    int error = ::connect(socket_.get(), endpoint.data(), endpoint.size()) == 0 ? 0 : errno;
    if (error == EINPROGRESS) {
      await(POLLOUT);
      socklen_t size = sizeof error;
      ::getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    }
    // While nothing listens on a local port, TCP now and then connects a caller to itself.
    if (error == 0 && local_address(socket_.get()) == venue_.address) error = ECONNREFUSED;
    if (error == ECONNREFUSED) {
      return turned_away(venue_.is_fixed != 0 ? "never came" : "has ended, or is on another host");
    }
    if (error != 0) {
      return turned_away("cannot be reached (" + std::generic_category().message(error) +
                         "); see NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME");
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

  // At a fixed address PE 0 may be still to come. An id's maker was there before the id.
  bool turned_away(const std::string& why) {
    if (venue_.is_fixed == 0) {
      throw support::Error(ISOMEM_ERROR_NETWORK, describe_host(venue_) + " " + why);
    }
    trouble_ = why;
    return false;
  }

  void await(short events) {
    while (!wait_for(socket_.get(), events, patience_.next_look())) mind_the_time();
  }

  void mind_the_time() {
    patience_.check([&] { return describe_host(venue_) + ", which " + trouble_; });
  }

  Venue venue_;
  Prover prover_;
  Patience& patience_;
  Descriptor socket_;
  std::string trouble_ = "does not answer";
};

}  // namespace

std::string describe_host(const Venue& venue) {
  return (venue.is_fixed != 0 ? "PE 0 (" : "the process that made the unique id (") +
         to_text(venue.address) + ")";
}

Descriptor call_host(const UniqueId& id, const Hello& hello, Sign sign, Patience& patience) {
  return Call(id, sign, patience).run(hello);
}

}  // namespace isomem::bootstrap
