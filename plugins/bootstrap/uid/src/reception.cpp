#include "reception.hpp"

#include <isomem/plugin/bootstrap/hub.hpp>

#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/steady_timer.hpp>

#include <sys/resource.h>

#include <atomic>
#include <csignal>
#include <thread>

namespace isomem::bootstrap {
namespace {

using Stream = asio::posix::stream_descriptor;
using ErrorCode = boost::system::error_code;

// Strays get this much and no more. A PE that is cut off with them calls again.
constexpr size_t kMaxUnproven = 128;
constexpr std::chrono::seconds kTimeToProve{10};

std::atomic<Reception*> current_reception;

// A new connection always has room for the handshake. If it is broken, the next read says so.
template <class Message>
void tell(Stream& stream, const Message& message) {
  ::send(stream.native_handle(), &message, sizeof message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

// The host has a connection for each PE.
void allow_more_files() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::min(limit.rlim_max, 2 * limit.rlim_cur);
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

struct Reception::Listener {
  Stream socket;
  asio::steady_timer pause;
};

struct Reception::Caller {
  Stream socket;
  asio::steady_timer deadline;
  Challenge challenge{kProtocol, random_value<Nonce>()};
  Hello hello{};
};

// Lives for as long as its hub has work.
struct Reception::Meeting : std::enable_shared_from_this<Meeting> {
  Meeting(asio::io_context& context, int32_t count) : hub(count), work(context, hub.descriptor()) {}
  ~Meeting() { work.release(); }

  void serve() {
    work.async_wait(Stream::wait_read, [self = shared_from_this()](const ErrorCode& error) {
      self->hub.serve();
      if (!error && !self->hub.is_over()) self->serve();
    });
  }

  Hub hub;
  Stream work;
  int32_t admitted = 0;
};

Reception& Reception::of_this_process() {
  Reception* known = current_reception;
  if (known != nullptr && known->process_ == ::getpid()) return *known;
  // One inherited through fork has no thread, and its sockets are still its parent's.
  auto fresh = std::make_unique<Reception>();
  return current_reception.compare_exchange_strong(known, fresh.get()) ? *fresh.release() : *known;
}

bool Reception::is_hosting(const Venue& venue) {
  Reception* self = current_reception;
  if (self == nullptr || self->process_ != ::getpid()) return false;
  const std::lock_guard lock(self->mutex_);
  return self->bookings_.contains(venue.serial);
}

Venue Reception::host(const UniqueId& id, Sign sign) {
  const std::lock_guard lock(mutex_);
  if (!has_thread_) start_thread();
  Venue venue = id.venue;
  std::shared_ptr<Listener>& listener = listeners_[venue.address];
  Address bound = venue.address;
  if (venue.is_wide != 0) bound.ip = {};
  if (!listener) listener = listen(bound);
  venue.address.port = local_address(listener->socket.native_handle()).port;
  bookings_.insert_or_assign(venue.serial, Booking{Prover(sign, id.secret), venue});
  return venue;
}

void Reception::start_thread() {
  sigset_t all;  // The program's signals are for the program's threads.
  sigset_t before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  const auto restore = [](sigset_t* mask) { ::pthread_sigmask(SIG_SETMASK, mask, nullptr); };
  const std::unique_ptr<sigset_t, decltype(restore)> restorer(&before);

  context_.get_executor().on_work_started();
  std::thread([this] {
    ::pthread_setname_np(::pthread_self(), "isomem-uid");
    // A step that throws drops its connections, which their PEs report.
    for (isomem_error ignored;;) support::to_status(&ignored, [this] { context_.run(); });
  }).detach();
  has_thread_ = true;
}

std::shared_ptr<Reception::Listener> Reception::listen(const Address& address) {
  Descriptor socket = open_socket(address);
  const int on = 1;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const Tcp::endpoint endpoint = to_endpoint(address);
  const std::string complaint = "cannot listen for the other PEs on " + to_text(address);
  checked(::bind(socket.get(), endpoint.data(), endpoint.size()), complaint);
  checked(::listen(socket.get(), SOMAXCONN), complaint);
  auto listener = std::make_shared<Listener>(
      Listener{Stream(context_, socket.release()), asio::steady_timer(context_)});
  await_callers(listener);
  return listener;
}

void Reception::await_callers(const std::shared_ptr<Listener>& listener) {
  listener->socket.async_wait(Stream::wait_read, [this, listener](const ErrorCode&) {
    if (listener->socket.is_open()) accept_callers(listener);
  });
}

// One at a time, so that a flood of callers takes turns with the hubs.
void Reception::accept_callers(const std::shared_ptr<Listener>& listener) {
  Descriptor socket(
      ::accept4(listener->socket.native_handle(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (socket || errno == EAGAIN) {
    await_callers(listener);
    if (socket) challenge(std::move(socket));
    return;
  }
  if (errno == EMFILE) allow_more_files();
  listener->pause.expires_after(std::chrono::milliseconds(20));
  listener->pause.async_wait([this, listener](const ErrorCode&) { await_callers(listener); });
}

void Reception::challenge(Descriptor socket) {
  const auto hang_up = [](const std::weak_ptr<Caller>& weak) {
    ErrorCode ignored;
    if (const std::shared_ptr<Caller> caller = weak.lock()) caller->socket.close(ignored);
  };
  unproven_.remove_if([](const std::weak_ptr<Caller>& weak) { return weak.expired(); });
  if (unproven_.size() == kMaxUnproven) {
    hang_up(unproven_.front());
    unproven_.pop_front();
  }

  tune_connection(socket.get());
  const auto caller = std::make_shared<Caller>(
      Caller{Stream(context_, socket.release()), asio::steady_timer(context_, kTimeToProve)});
  unproven_.emplace_back(caller);
  caller->deadline.async_wait(
      [hang_up, weak = unproven_.back()](const ErrorCode&) { hang_up(weak); });
  tell(caller->socket, caller->challenge);
  asio::async_read(caller->socket, asio::buffer(&caller->hello, sizeof(Hello)),
                   [this, caller](const ErrorCode& error, size_t) {
                     if (!error && caller->socket.is_open()) judge(*caller);
                   });
}

void Reception::judge(Caller& caller) {
  const Hello& hello = caller.hello;
  const std::lock_guard lock(mutex_);
  const auto found = bookings_.find(hello.serial);
  if (found == bookings_.end() || !found->second.prover.accepts(hello, caller.challenge)) {
    return tell(caller.socket, Welcome{Answer::kUnknown});
  }
  Booking& booking = found->second;
  if (!booking.meeting) {
    booking.meeting = std::make_shared<Meeting>(context_, hello.count);
    booking.meeting->serve();
  }

  Hub& hub = booking.meeting->hub;
  const Answer answer = hello.count != hub.count() ? Answer::kCountDiffers
                        : hub.awaits(hello.rank)   ? Answer::kAdmitted
                                                   : Answer::kRankTaken;
  tell(caller.socket, booking.prover.prove(Welcome{answer, hub.count()}, hello));
  if (answer == Answer::kAdmitted) return admit(booking, caller);
  // It holds the secret, so it is one of the job, and the job cannot become whole.
  hub.fail(ISOMEM_ERROR_INVALID_VALUE, describe_clash(answer, hello, hub.count()));
}

void Reception::admit(Booking& booking, Caller& caller) {
  Meeting& meeting = *booking.meeting;
  meeting.hub.admit(caller.hello.rank, Descriptor(caller.socket.release()),
                    caller.hello.is_host != 0);
  if (++meeting.admitted < meeting.hub.count()) return;
  const Venue venue = booking.venue;
  bookings_.erase(venue.serial);
  if (venue.is_fixed == 0) return;
  // The user's port is free again for the next job.
  if (const auto entry = listeners_.extract(venue.address)) entry.mapped()->socket.close();
}

}  // namespace isomem::bootstrap
