// The transport over libfabric. It requests no ordering, since cxi and efa are fastest without. It
// copies messages through registered buffers, since some providers accept no other memory.
#include <fmt/core.h>
#include <rdma/fi_rma.h>

#include <isomem/plugin/transport/message_sequencer.hpp>
#include <isomem/support/fail.hpp>
#include "fabric.hpp"
#include "flushes.hpp"

namespace isomem::libfabric {
namespace {

using plugin::MessageHeader;

constexpr size_t kBufferBytes = 16 << 10;  // The most that ofi_rxm sends in one piece.
constexpr size_t kSendBuffers = 128;
constexpr size_t kReceiveBuffers = 128;
constexpr size_t kMaxRequests = 512;
constexpr size_t kMaxRequestsPerPeer = kSendBuffers / 2;  // So that a stalled peer blocks no other.
// A Request::kind that is no ISOMEM_OPERATION_*.
constexpr uint32_t kReceive = 0;

struct MessageBuffer {
  MessageHeader header;
  char message[kBufferBytes - sizeof(MessageHeader)];
};

struct RemoteKey {
  uint64_t key;
  uint64_t origin;
};

class LibfabricTransport {
 public:
  using Registration = MemoryRegion;

  explicit LibfabricTransport(const isomem_transport_args& args)
      : args_(args),
        peers_(args.job->world->count),
        fabric_(args, 2 * (kMaxRequests + kReceiveBuffers)),
        buffers_mr_(fabric_.register_memory(
            {.address = buffers_.get(),
             .bytes = (kSendBuffers + kReceiveBuffers) * sizeof(MessageBuffer)},
            FI_SEND | FI_RECV)) {
    for (size_t i = 0; i < std::min(kReceiveBuffers, fabric_.info().rx_attr->size); ++i) {
      receives_[i].buffer = &buffers_[kSendBuffers + i];
      unposted_.push_back(&receives_[i]);
    }
    post_receives();
    if (fabric_.wait_descriptor() >= 0) poller_.add(fabric_.wait_descriptor(), 0);
  }

  // An MR that is bound to the endpoint must be closed before the endpoint. Any other must be
  // closed after it, since posted receives use it.
  ~LibfabricTransport() {
    if (!fabric_.binds_memory_to_endpoint()) fabric_.close_endpoint();
  }

  isomem_transport_capabilities capabilities() const {
    return {
        .flags = uint64_t(ISOMEM_TRANSPORT_RMA) |
                 (fabric_.needs_local_registration() ? 0 : ISOMEM_TRANSPORT_ANY_LOCAL_MEMORY) |
                 (fabric_.reaches_gpu_memory() ? ISOMEM_TRANSPORT_DEVICE_MEMORY : 0),
        .max_transfer_bytes = std::min<uint64_t>(fabric_.info().ep_attr->max_msg_size, 64 << 20),
        .max_message_bytes = sizeof(MessageBuffer::message)};
  }
  std::string device() const {
    return fmt::format("{} {}", fabric_.info().fabric_attr->prov_name,
                       fabric_.info().domain_attr->name);
  }
  Address address() const { return fabric_.address(); }
  plugin::Outcomes& outcomes() { return outcomes_; }

  std::unique_ptr<MemoryRegion> register_memory(const isomem_memory_range& range,
                                                isomem_remote_key& key) {
    const uint64_t remote = range.remote_access != 0 ? FI_REMOTE_READ | FI_REMOTE_WRITE : 0;
    auto memory =
        std::make_unique<MemoryRegion>(fabric_.register_memory(range, FI_READ | FI_WRITE | remote));
    plugin::write_key(key, RemoteKey{memory->key, memory->origin});
    return memory;
  }
  void unregister_memory(MemoryRegion&) {}

  size_t submit(std::span<const isomem_operation> operations) {
    const auto refused = std::ranges::find_if_not(
        operations, [this](const isomem_operation& operation) { return accept(operation); });
    return refused - operations.begin();
  }

  bool progress() {
    std::array<fi_cq_msg_entry, 32> entries;
    const ssize_t count = fi_cq_read(fabric_.cq(), entries.data(), entries.size());
    for (ssize_t i = 0; i < count; ++i) {
      finish(*static_cast<Request*>(entries[i].op_context), entries[i].len);
    }
    if (count < 0 && count != -FI_EAGAIN) read_error(count);
    post_receives();
    sequencer_.send_heartbeats([this](int32_t pe, const MessageHeader& header) {
      return start({.kind = ISOMEM_OPERATION_SEND, .pe = pe}, header);
    });
    return count != -FI_EAGAIN;
  }

  // No event signals that an FI_EAGAIN has cleared, as when ofi_rxm has connected. So after one,
  // the caller must keep polling.
  int prepare_to_sleep() {
    const bool must_retry = std::exchange(got_eagain_, false) || !unposted_.empty();
    return !must_retry && fabric_.may_sleep() ? poller_.descriptor_for_sleep() : -1;
  }

 private:
  struct Peer {
    fi_addr_t address;
    size_t requests = 0;
    Flushes flushes;
  };

  struct Request {
    fi_context2 context;  // For the provider. It is first, so op_context points to the Request.
    uint32_t kind = kReceive;
    int32_t pe;
    uint64_t bytes;
    uint64_t cookie;
    uint64_t epoch;
    MessageBuffer* buffer;
  };

  Peer& peer_of(int32_t pe) {
    std::unique_ptr<Peer>& peer = peers_[pe];
    if (!peer)
      peer = std::make_unique<Peer>(Peer{fabric_.insert(args_.peer_address(args_.context, pe))});
    return *peer;
  }

  bool accept(const isomem_operation& operation) {
    if (outcomes_.has_failed(operation.pe)) return true;
    if (operation.kind == ISOMEM_OPERATION_FLUSH) {
      peer_of(operation.pe).flushes.add(operation.cookie, outcomes_);
      return true;
    }
    sequencer_.note_operation(operation);
    if (!start(operation, sequencer_.header_for(operation.pe))) return false;
    if (operation.kind == ISOMEM_OPERATION_SEND && !outcomes_.has_failed(operation.pe)) {
      sequencer_.sent(operation.pe);
      outcomes_.complete(operation.cookie);
    }
    return true;
  }

  bool start(const isomem_operation& operation, const MessageHeader& header) {
    Peer& peer = peer_of(operation.pe);
    const bool is_send = operation.kind == ISOMEM_OPERATION_SEND;
    if (free_requests_.empty() || peer.requests == kMaxRequestsPerPeer ||
        (is_send && free_buffers_.empty())) {
      return false;
    }
    Request& request = *free_requests_.take();
    request = {.kind = operation.kind,
               .pe = operation.pe,
               .bytes = operation.bytes,
               .cookie = operation.cookie,
               .buffer = is_send ? free_buffers_.take() : nullptr};
    ++peer.requests;
    const ssize_t result = peer.address == FI_ADDR_NOTAVAIL ? -FI_EADDRNOTAVAIL
                           : is_send                        ? send(operation, header, peer, request)
                                                            : transfer(operation, peer, request);
    if (result == 0) {
      if (operation.kind == ISOMEM_OPERATION_PUT) request.epoch = peer.flushes.put_started();
      return true;
    }
    release(request);
    if (result == -FI_EAGAIN) {
      got_eagain_ = true;
      return false;
    }
    fail(request, ISOMEM_FI(fi_strerror)(-result));
    return true;
  }

  ssize_t send(const isomem_operation& operation, const MessageHeader& header, const Peer& peer,
               Request& request) {
    request.buffer->header = header;
    std::copy_n(static_cast<const char*>(operation.local), operation.bytes,
                request.buffer->message);
    return fi_send(fabric_.endpoint(), request.buffer, sizeof header + operation.bytes,
                   buffers_mr_.descriptor, peer.address, &request);
  }

  ssize_t transfer(const isomem_operation& operation, const Peer& peer, Request& request) {
    const auto key = plugin::read_key<RemoteKey>(operation);
    const auto* memory = reinterpret_cast<const MemoryRegion*>(operation.local_registration);
    void* descriptor = memory != nullptr ? memory->descriptor : nullptr;
    const iovec local{operation.local, operation.bytes};
    const fi_rma_iov remote{operation.remote_address - key.origin, operation.bytes, key.key};
    const fi_msg_rma message{&local, &descriptor, 1, peer.address, &remote, 1, &request};
    return operation.kind == ISOMEM_OPERATION_PUT
               ? fi_writemsg(fabric_.endpoint(), &message, FI_COMPLETION | FI_DELIVERY_COMPLETE)
               : fi_readmsg(fabric_.endpoint(), &message, FI_COMPLETION);
  }

  void post_receives() {
    for (; !unposted_.empty(); unposted_.pop_back()) {
      Request* request = unposted_.back();
      const ssize_t result = fi_recv(fabric_.endpoint(), request->buffer, sizeof(MessageBuffer),
                                     buffers_mr_.descriptor, FI_ADDR_UNSPEC, request);
      if (result == -FI_EAGAIN) return;
      if (result == 0) continue;
      support::fail(ISOMEM_ERROR_NETWORK, "fi_recv: {}", ISOMEM_FI(fi_strerror)(-result));
    }
  }

  void release(Request& request) {
    if (request.kind == kReceive) return unposted_.push_back(&request);
    --peers_[request.pe]->requests;
    if (request.buffer != nullptr) free_buffers_.give_back(request.buffer);
    free_requests_.give_back(&request);
  }

  void finish(Request& request, size_t received_bytes) {
    release(request);
    if (request.kind == kReceive) {
      if (received_bytes < sizeof(MessageHeader) || received_bytes > sizeof(MessageBuffer)) return;
      sequencer_.arrived(request.buffer->header,
                         {request.buffer->message, received_bytes - sizeof(MessageHeader)});
    } else if (request.kind != ISOMEM_OPERATION_SEND && !outcomes_.has_failed(request.pe)) {
      sequencer_.completed(request.pe, request.bytes);
      outcomes_.complete(request.cookie);
      if (request.kind != ISOMEM_OPERATION_PUT) return;
      peers_[request.pe]->flushes.put_ended(request.epoch, outcomes_);
    }
  }

  // A failed ping is left to the heartbeat's timeout, and a failed receive is reported by the
  // sender.
  void fail(const Request& request, const std::string& cause) {
    if (request.kind == kReceive || request.bytes == 0) return;
    sequencer_.fail(request.pe, request.kind, request.bytes, cause);
  }

  void read_error(ssize_t result) {
    fi_cq_err_entry error{};
    if (result != -FI_EAVAIL || fi_cq_readerr(fabric_.cq(), &error, 0) != 1) {
      support::fail(ISOMEM_ERROR_NETWORK, "fi_cq_read: {}", ISOMEM_FI(fi_strerror)(-result));
    }
    if (error.op_context == nullptr) return;  // A peer's bad access, which that peer reports.
    Request& request = *static_cast<Request*>(error.op_context);
    release(request);
    char text[256] = "";
    const char* detail =
        fi_cq_strerror(fabric_.cq(), error.prov_errno, error.err_data, text, sizeof text);
    fail(request, fmt::format("{} ({})", ISOMEM_FI(fi_strerror)(error.err),
                              detail != nullptr ? detail : ""));
  }

  isomem_transport_args args_;
  plugin::Outcomes outcomes_;
  plugin::Poller poller_;
  plugin::MessageSequencer sequencer_{args_, outcomes_, poller_};
  std::unique_ptr<MessageBuffer[]> buffers_ =
      std::make_unique_for_overwrite<MessageBuffer[]>(kSendBuffers + kReceiveBuffers);
  plugin::Pool<MessageBuffer> free_buffers_{buffers_.get(), kSendBuffers};
  std::vector<Request> requests_{kMaxRequests};
  plugin::Pool<Request> free_requests_{requests_.data(), requests_.size()};
  std::vector<Request> receives_{kReceiveBuffers};
  std::vector<Request*> unposted_;
  std::vector<std::unique_ptr<Peer>> peers_;
  bool got_eagain_ = false;
  Fabric fabric_;
  MemoryRegion buffers_mr_;
};

}  // namespace
}  // namespace isomem::libfabric

const isomem_transport_plugin* isomem_transport_entry() {
  static constexpr auto kTable =
      isomem::plugin::TransportTable<isomem::libfabric::LibfabricTransport>::make(
          "libfabric", "Slingshot, EFA and other networks that libfabric drives", 30);
  return &kTable;
}
