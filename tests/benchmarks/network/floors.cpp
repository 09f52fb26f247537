// The raw socket and ucx_perftest, whose times are the floors of the network benchmark.
#include "floors.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <netinet/tcp.h>
#include <nvshmem.h>
#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <system_error>

namespace isomem::speed {
namespace {

template <class Result>
Result checked(Result result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

sockaddr* generic(sockaddr_in& address) { return reinterpret_cast<sockaddr*>(&address); }

// PE 1 gets a socket that listens on loopback, and both get its address.
int listen_on_pe_1(sockaddr_in& address) {
  address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  int listener = -1;
  if (nvshmem_my_pe() == 1) {
    listener = checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");
    socklen_t length = sizeof address;
    checked(bind(listener, generic(address), length), "bind");
    checked(listen(listener, 1), "listen");
    checked(getsockname(listener, generic(address), &length), "getsockname");
  }
  auto* port = static_cast<in_port_t*>(nvshmem_malloc(sizeof(in_port_t)));
  *port = address.sin_port;
  nvshmem_barrier_all();
  address.sin_port = nvshmem_uint16_g(port, 1);
  nvshmem_free(port);
  return listener;
}

// Watches the kernel's socket table, because the server would take a trial connection for its
// client.
void await_listener(const sockaddr_in& address) {
  const std::string entry =
      fmt::format("00000000:{:04X} 00000000:0000 0A", ntohs(address.sin_port));
  for (int look = 0; look < 1000; ++look, usleep(10000)) {
    std::ifstream sockets("/proc/net/tcp");
    for (std::string line; std::getline(sockets, line);) {
      if (line.find(entry) != std::string::npos) return;
    }
  }
  throw std::runtime_error("ucx_perftest's server did not start");
}

// Gives the last line that the command prints.
std::string run(const std::string& command) {
  FILE* output = popen(command.c_str(), "r");
  if (output == nullptr) checked(-1, "popen");
  std::string last;
  for (char line[512]; std::fgets(line, sizeof line, output) != nullptr;) last = line;
  if (pclose(output) != 0) throw std::runtime_error(fmt::format("{} failed: {}", command, last));
  return last;
}

}  // namespace

double seconds_each(int count, const std::function<void()>& body) {
  nvshmem_barrier_all();
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / count;
}

RawSocket::RawSocket() {
  sockaddr_in address{};
  const int listener = listen_on_pe_1(address);
  if (listener >= 0) {
    socket_ = checked(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC), "accept");
    close(listener);
  } else {
    socket_ = checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");
    checked(connect(socket_, generic(address), sizeof address), "connect");
  }
  const int on = 1;
  checked(setsockopt(socket_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "setsockopt");
}

RawSocket::~RawSocket() { close(socket_); }

void RawSocket::send_all(const char* data, size_t bytes) const {
  for (size_t done = 0; done < bytes;) {
    done += checked(send(socket_, data + done, bytes - done, MSG_NOSIGNAL), "send");
  }
}

void RawSocket::receive_all(char* data, size_t bytes, int flags) const {
  for (size_t done = 0, misses = 0; done < bytes;) {
    const ssize_t received = recv(socket_, data + done, bytes - done, flags);
    if (received == 0) throw std::runtime_error("the other PE closed the raw socket");
    if (received >= 0 || errno != EAGAIN) {
      done += checked(received, "recv");
    } else if (++misses > 100) {
      sched_yield();
    }
  }
}

double RawSocket::round_trip(int count) const {
  char word[8] = {};
  return seconds_each(count, [&] {
    for (int hop = 0; hop < 2 * count; ++hop) {
      if (hop % 2 == nvshmem_my_pe()) {
        send_all(word, sizeof word);
      } else {
        receive_all(word, sizeof word, MSG_DONTWAIT);
      }
    }
  });
}

double RawSocket::stream(char* buffer, size_t bytes, int count) const {
  char receipt = 0;
  return seconds_each(count, [&] {
    if (nvshmem_my_pe() == 0) {
      for (int sent = 0; sent < count; ++sent) send_all(buffer, bytes);
      receive_all(&receipt, 1, 0);
    } else {
      for (int received = 0; received < count; ++received) receive_all(buffer, bytes, 0);
      send_all(&receipt, 1);
    }
  });
}

double ucx_perftest(const std::string& test, size_t bytes, int count) {
  sockaddr_in address{};
  const int listener = listen_on_pe_1(address);  // Only to find a free port.
  const std::string program = fmt::format("timeout 60 ucx_perftest -p {}", ntohs(address.sin_port));
  if (listener >= 0) {
    close(listener);
    run(program);
    return 0;
  }
  await_listener(address);  // The client does not wait for its server.
  const std::string figures = run(fmt::format("{} 127.0.0.1 -f -v -t {} -s {} -n {} -w {}", program,
                                              test, bytes, count, count / 4));
  double overall_microseconds = 0;
  if (std::sscanf(figures.c_str(), "%*f,%*f,%*f,%lf", &overall_microseconds) != 1) {
    throw std::runtime_error(fmt::format("ucx_perftest printed {}", figures));
  }
  return overall_microseconds * 1e-6;
}

}  // namespace isomem::speed
