// Submission, progress and failure handling, and the plugin's entry point.
#include "tcp_transport.hpp"

#include <isomem/plugin/transport/table.hpp>

namespace isomem::tcp {
namespace {

constexpr int kReadsPerTurn = 4;  // So that one stream cannot starve the others.
constexpr int kTurnsBetweenPolls = 32;
constexpr int kTurnsBeforeUnwatching = 1024;  // Then the two epoll_ctl calls are worth it.

}  // namespace

TcpTransport::TcpTransport(const isomem_transport_args& args)
    : args_(args),
      rank_(args.job->world->rank),
      longest_silence_(plugin::link_timeout(*args.job->services) * 1000 / 2),
      interface_(support::chosen_interface(*args.job->services)),
      connections_(args_, interface_.address, poller_,
                   {[this](int32_t pe, auto socket) { connected(pe, std::move(socket)); },
                    [this](int32_t pe, const std::string& cause) { fail(link_to(pe), cause); }}),
      links_(args.job->world->count) {}

// A peer with unsent frames gets no goodbye. Those frames would have to be sent first, and the
// caller may have freed their payloads by now.
TcpTransport::~TcpTransport() {
  const Frame goodbye{Opcode::kGoodbye};
  const Piece bytes(reinterpret_cast<const char*>(&goodbye), sizeof goodbye);
  for (Link* link : connected_) {
    if (link->channel->send_queue().empty()) link->socket->write({&bytes, 1});
  }
}

isomem_transport_capabilities TcpTransport::capabilities() {
  return {
      .flags = ISOMEM_TRANSPORT_RMA | ISOMEM_TRANSPORT_ORDERED | ISOMEM_TRANSPORT_ANY_LOCAL_MEMORY,
      .max_transfer_bytes = kMaxTransferBytes,
      .max_message_bytes = kMaxMessageBytes};
}

// No remote key is needed: peers are authenticated, and each address is checked on arrival.
std::unique_ptr<Region> TcpTransport::register_memory(const isomem_memory_range& range,
                                                      isomem_remote_key&) {
  auto region =
      std::make_unique<Region>(Region{reinterpret_cast<uint64_t>(range.address), range.bytes});
  if (range.remote_access != 0) regions_.add(region.get());
  return region;
}

void TcpTransport::unregister_memory(Region& region) {
  regions_.remove(&region);
  for (const std::unique_ptr<Link>& link : links_) {
    if (link && link->channel && link->channel->uses_unregistered_memory()) {
      fail(*link, "memory was unregistered in the middle of its PUT or GET");
    }
  }
}

TcpTransport::Link& TcpTransport::link_to(int32_t pe) {
  std::unique_ptr<Link>& link = links_[pe];
  if (!link) {
    link = std::make_unique<Link>();
    link->pe = pe;
    link->channel.emplace(pe, args_, regions_, outcomes_);
  }
  return *link;
}

size_t TcpTransport::submit(std::span<const isomem_operation> operations) {
  size_t accepted = 0;
  while (accepted < operations.size() && enqueue(operations[accepted])) ++accepted;
  for (Link* link : touched_) {
    link->touched = false;
    if (link->pe != rank_) connections_.connect(link->pe);
    if (link->socket && !link->awaits_writable) write(*link);
  }
  touched_.clear();
  return accepted;
}

bool TcpTransport::enqueue(const isomem_operation& operation) {
  Link& link = link_to(operation.pe);
  if (!link.channel) return true;
  if (!link.channel->submit(operation)) return false;
  if (link.departed) {
    fail(link, "the peer has closed its transport");
  } else if (!link.touched) {
    link.touched = true;
    touched_.push_back(&link);
  }
  return true;
}

void TcpTransport::connected(int32_t pe, std::unique_ptr<Socket> socket) {
  Link& link = link_to(pe);
  if (!link.channel) return poller_.remove(socket->descriptor());
  watch_all();
  link.socket = std::move(socket);
  connected_.push_back(&link);
  poller_.change(link.socket->descriptor(), pe);
  write(link);
}

void TcpTransport::write(Link& link) {
  SendQueue& send_queue = link.channel->send_queue();
  if (!send_queue.empty()) {
    std::array<Piece, Socket::kMaxPieces> pieces;
    const Transfer sent = link.socket->write(send_queue.peek(pieces));
    if (sent.error != 0) return on_disconnect(link, sent.error);
    send_queue.consume(sent.bytes);
  }
  if (link.awaits_writable == send_queue.empty()) {
    watch_all();
    link.awaits_writable = !send_queue.empty();
    poller_.change(link.socket->descriptor(), link.pe, link.awaits_writable);
  }
}

bool TcpTransport::read(Link& link) {
  for (int turn = 0; turn < kReadsPerTurn; ++turn) {
    const std::span<char> space = link.channel->space();
    const Transfer got = link.socket->read(space);
    if (got.error != 0) {
      on_disconnect(link, got.error);
      return true;
    }
    if (got.bytes == 0 && turn == 0) return false;
    if (!deliver(link, got.bytes)) return true;
    if (got.bytes < space.size()) break;  // The socket is drained, so another read is useless.
  }
  if (!link.awaits_writable) write(link);
  return true;
}

bool TcpTransport::deliver(Link& link, size_t bytes) {
  try {
    link.channel->received(bytes);
    return true;
  } catch (const ProtocolError& error) {
    fail(link, error.what());
    return false;
  }
}

bool TcpTransport::loop_back() {
  Link* self = links_[rank_].get();
  if (self == nullptr || !self->channel || self->channel->send_queue().empty()) return false;
  for (int turn = 0; turn < kReadsPerTurn && !self->channel->send_queue().empty(); ++turn) {
    Piece next;
    self->channel->send_queue().peek({&next, 1});
    const std::span<char> space = self->channel->space();
    const size_t bytes = std::min(next.size(), space.size());
    std::memmove(space.data(), next.data(), bytes);
    self->channel->send_queue().consume(bytes);
    if (!deliver(*self, bytes)) break;
  }
  return true;
}

bool TcpTransport::progress() {
  const bool looped = loop_back();
  if (connected_.size() != 1 || connected_[0]->awaits_writable) return poll() || looped;

  // With one peer it reads the socket directly, since epoll_wait would double the system calls of
  // a message. Being in an epoll set also delays each packet, so a long spin takes the socket out.
  Link& only = *connected_[0];
  if (unwatched_ == nullptr && ++turns_watched_ == kTurnsBeforeUnwatching) {
    poller_.remove(only.socket->descriptor());
    unwatched_ = &only;
  }
  const bool has_read = read(only);
  return (--turns_until_poll_ <= 0 && poll()) || has_read || looped;
}

void TcpTransport::watch_all() {
  turns_watched_ = 0;
  if (unwatched_ != nullptr) poller_.add(unwatched_->socket->descriptor(), unwatched_->pe);
  unwatched_ = nullptr;
}

bool TcpTransport::poll() {
  const std::span<const epoll_event> events = poller_.ready();
  turns_until_poll_ = kTurnsBetweenPolls;
  for (const epoll_event& event : events) {
    const uint64_t tag = event.data.u64;
    if (tag >= ConnectionManager::kFirstTag) {
      connections_.handle(tag);
      if (tag == plugin::Poller::kTick) drop_cut_links();
      turns_until_poll_ = 0;
      continue;
    }
    Link& link = *links_[tag];
    if (link.socket && (event.events & ~EPOLLOUT) != 0) read(link);
    if (link.socket && (event.events & EPOLLOUT) != 0) write(link);
  }
  return !events.empty();
}

void TcpTransport::drop_cut_links() {
  for (Link* link : std::vector(connected_)) {
    if (link->socket->is_cut(longest_silence_)) on_disconnect(*link, ETIMEDOUT);
  }
}

int TcpTransport::prepare_to_sleep() {
  watch_all();
  turns_until_poll_ = 0;
  Link* self = links_[rank_].get();
  const bool looping = self != nullptr && self->channel && !self->channel->send_queue().empty();
  return looping ? -1 : poller_.descriptor();
}

void TcpTransport::on_disconnect(Link& link, int error) {
  if (!link.channel->received_goodbye()) return fail(link, error_text(error));
  if (!link.channel->idle()) return fail(link, "the peer has closed its transport");
  link.departed = true;
  disconnect(link);
}

void TcpTransport::disconnect(Link& link) {
  if (!link.socket) return;
  poller_.remove(link.socket->descriptor());
  unwatched_ = nullptr;
  turns_watched_ = 0;
  link.socket.reset();
  std::erase(connected_, &link);
}

void TcpTransport::fail(Link& link, const std::string& cause) {
  if (!link.channel) return;
  const std::string place = endpoint_text(plugin::address_of<sockaddr_storage>(args_, link.pe));
  outcomes_.fail(link.pe,
                 fmt::format("{} failed at {}: {}", link.channel->activity(), place, cause));
  link.channel.reset();
  disconnect(link);
}

}  // namespace isomem::tcp

const isomem_transport_plugin* isomem_transport_entry() {
  static constexpr auto kTable = isomem::plugin::TransportTable<isomem::tcp::TcpTransport>::make(
      "tcp", "TCP sockets, IPv4 and IPv6, on any network", 10);
  return &kTable;
}
