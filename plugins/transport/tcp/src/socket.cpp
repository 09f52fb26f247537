// The only file of this plugin that includes Asio, which is slow to compile.
#include "socket.hpp"

#include <fmt/core.h>

#include <utility>  // Older Asio uses std::exchange without including it.

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <optional>

#include <isomem/support/fail.hpp>
#include "close_on_fork.hpp"

namespace isomem::tcp {
namespace {

namespace asio = boost::asio;
using Tcp = asio::ip::tcp;
using AsioSocket = asio::basic_stream_socket<Tcp, asio::io_context::executor_type>;
using AsioAcceptor = asio::basic_socket_acceptor<Tcp, asio::io_context::executor_type>;

template <int Name>
struct TcpOption {
  int value;
  int level(const Tcp&) const { return IPPROTO_TCP; }
  int name(const Tcp&) const { return Name; }
  const int* data(const Tcp&) const { return &value; }
  size_t size(const Tcp&) const { return sizeof value; }
};

Tcp::endpoint to_endpoint(const sockaddr_storage& address) {
  Tcp::endpoint endpoint;
  std::memcpy(endpoint.data(), &address, std::min(endpoint.capacity(), sizeof address));
  return endpoint;
}

// Asio's own open does not set close-on-exec.
int open_descriptor(const Tcp& protocol) {
  return ::socket(protocol.family(), protocol.type() | SOCK_CLOEXEC, protocol.protocol());
}

Transfer to_transfer(size_t bytes, const boost::system::error_code& error) {
  if (!error || error == asio::error::would_block || error == asio::error::interrupted) {
    return {bytes};
  }
  return {0, error == asio::error::eof ? kEndOfStream : error.value()};
}

}  // namespace

std::string error_text(int error) {
  return error == kEndOfStream ? "the peer closed the connection" : std::strerror(error);
}

std::string endpoint_text(const sockaddr_storage& address) {
  const Tcp::endpoint endpoint = to_endpoint(address);
  const std::string host = endpoint.address().to_string();
  return endpoint.address().is_v6() ? fmt::format("[{}]:{}", host, endpoint.port())
                                    : fmt::format("{}:{}", host, endpoint.port());
}

struct Socket::State {
  explicit State(AsioSocket opened) : socket(std::move(opened)) {}

  AsioSocket socket;
  CloseOnFork close_on_fork{socket.native_handle()};
};

Socket::Socket(std::unique_ptr<State> state) : state_(std::move(state)) {}
Socket::~Socket() = default;

int Socket::descriptor() const { return state_->socket.native_handle(); }

Transfer Socket::read(std::span<char> space) {
  boost::system::error_code error;
  const size_t bytes = state_->socket.read_some(asio::buffer(space.data(), space.size()), error);
  return to_transfer(bytes, error);
}

Transfer Socket::write(std::span<const std::span<const char>> pieces) {
  const auto to_buffer = [](std::span<const char> piece) {
    return asio::const_buffer(piece.data(), piece.size());
  };
  boost::system::error_code error;
  size_t bytes = 0;
  if (pieces.size() == 1) {
    bytes = state_->socket.write_some(to_buffer(pieces[0]), error);
  } else {
    std::array<asio::const_buffer, kMaxPieces> buffers;
    std::ranges::transform(pieces, buffers.begin(), to_buffer);
    bytes = state_->socket.write_some(std::span(buffers.data(), pieces.size()), error);
  }
  return to_transfer(bytes, error);
}

void Socket::tolerate_stopped_peer() {
  boost::system::error_code shows_in_next_read;
  state_->socket.set_option(TcpOption<TCP_USER_TIMEOUT>{0}, shows_in_next_read);
}

// Silence alone proves nothing: zero-window probes to a stopped peer end up minutes apart.
bool Socket::is_cut(std::chrono::milliseconds longest_silence) const {
  tcp_info info{};
  socklen_t bytes = sizeof info;
  return getsockopt(descriptor(), IPPROTO_TCP, TCP_INFO, &info, &bytes) == 0 &&
         info.tcpi_last_ack_recv >= longest_silence.count() &&
         (info.tcpi_retransmits >= 2 || info.tcpi_probes >= 3);
}

struct Listener::State {
  asio::io_context context{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE};
  AsioAcceptor acceptor{context.get_executor()};
  std::optional<CloseOnFork> close_on_fork;
  Tcp::endpoint endpoint;
  int link_timeout = 0;

  std::unique_ptr<Socket> make_socket(int descriptor, const Tcp& protocol) {
    auto made = std::make_unique<Socket::State>(AsioSocket(context, protocol, descriptor));
    AsioSocket& socket = made->socket;
    socket.non_blocking(true);
    socket.set_option(Tcp::no_delay(true));
    // A send restarts the kernel's timeout, so a cut may take the keep-alives' time and then
    // TCP_USER_TIMEOUT to show. Each of the two therefore gets less than half of the link timeout.
    const int milliseconds = link_timeout * 1000 / 2;
    socket.set_option(TcpOption<TCP_USER_TIMEOUT>{milliseconds * 4 / 5});
    const int idle = std::clamp(link_timeout / 6, 1, 600);
    const int interval = std::clamp(link_timeout / 30, 1, 600);
    socket.set_option(TcpOption<TCP_KEEPIDLE>{idle});
    socket.set_option(TcpOption<TCP_KEEPINTVL>{interval});
    socket.set_option(
        TcpOption<TCP_KEEPCNT>{std::max((link_timeout * 2 / 5 - idle) / interval, 2)});
    socket.set_option(asio::socket_base::keep_alive(true));
    return std::make_unique<Socket>(std::move(made));
  }
};

Listener::Listener(const sockaddr_storage& interface, int link_timeout)
    : state_(std::make_unique<State>()) {
  state_->link_timeout = link_timeout;
  const Tcp::endpoint wanted = to_endpoint(interface);
  try {
    const int descriptor = open_descriptor(wanted.protocol());
    if (descriptor < 0) throw std::system_error(errno, std::generic_category(), "socket");
    state_->acceptor.assign(wanted.protocol(), descriptor);
    state_->close_on_fork.emplace(descriptor);
    state_->acceptor.non_blocking(true);
    state_->acceptor.bind(wanted);
    state_->acceptor.listen();
    state_->endpoint = state_->acceptor.local_endpoint();
  } catch (const std::runtime_error& failure) {
    support::fail(ISOMEM_ERROR_NETWORK, "cannot listen on {}: {}", endpoint_text(interface),
                  failure.what());
  }
}

Listener::~Listener() = default;

int Listener::descriptor() const { return state_->acceptor.native_handle(); }

sockaddr_storage Listener::address() const {
  sockaddr_storage address{};
  std::memcpy(&address, state_->endpoint.data(), state_->endpoint.size());
  return address;
}

std::unique_ptr<Socket> Listener::accept(int& error) {
  const int accepted = accept4(descriptor(), nullptr, nullptr, SOCK_CLOEXEC);
  // Any other error concerns only that connection, which the kernel has dropped.
  error = accepted < 0 && (errno == EMFILE || errno == ENFILE) ? errno : 0;
  return accepted < 0 ? nullptr : state_->make_socket(accepted, state_->endpoint.protocol());
}

std::unique_ptr<Socket> Listener::connect(const sockaddr_storage& address, int& error) {
  const Tcp::endpoint peer = to_endpoint(address);
  const int descriptor = open_descriptor(peer.protocol());
  error = descriptor < 0 ? errno : 0;
  if (error != 0) return nullptr;
  std::unique_ptr<Socket> socket = state_->make_socket(descriptor, peer.protocol());
  // Asio's synchronous connect blocks, even on a non-blocking socket.
  if (::connect(descriptor, peer.data(), peer.size()) == 0 || errno == EINPROGRESS) return socket;
  error = errno;
  return nullptr;
}

}  // namespace isomem::tcp
