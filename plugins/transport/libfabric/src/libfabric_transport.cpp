// The transport over libfabric. It asks for no order, since cxi and efa are fastest with none, and
// copies messages through registered slots, since some providers take no other memory.
#include <rdma/fi_rma.h>

#include <isomem/plugin/transport/message_sequencer.hpp>
#include "fabric.hpp"
#include "flushes.hpp"

namespace isomem::libfabric {
namespace {

using plugin::Envelope;

constexpr size_t kSlotBytes = 16 << 10;  // The most that ofi_rxm sends in one piece.
constexpr size_t kSendSlots = 128;
constexpr size_t kReceiveSlots = 128;
constexpr size_t kMaxRequests = 512;
constexpr size_t kMaxRequestsPerPeer = kSendSlots / 2;  // A silent peer must not take them all.
constexpr uint32_t kReceive = 0;                        // Beside the kinds of operation.

struct Slot {
  Envelope envelope;
  char message[kSlotBytes - sizeof(Envelope)];
};

struct RemoteKey {
  uint64_t key;
  uint64_t origin;
};

class LibfabricTransport {
 public:
  using Registration = Memory;

  explicit LibfabricTransport(const isomem_transport_args& args)
      : args_(args),
        peers_(args.job->world->count),
        fabric_(args, 2 * (kMaxRequests + kReceiveSlots)),
        slot_memory_(fabric_.register_memory(
            {.address = slots_.get(), .bytes = (kSendSlots + kReceiveSlots) * sizeof(Slot)},
            FI_SEND | FI_RECV)) {
    for (size_t i = 0; i < std::min(kReceiveSlots, fabric_.info().rx_attr->size); ++i) {
      receives_[i].slot = &slots_[kSendSlots + i];
      unposted_.push_back(&receives_[i]);
    }
    post_receives();
    if (fabric_.wait_descriptor() >= 0) poller_.add(fabric_.wait_descriptor(), 0);
  }

  // Memory that is bound to the endpoint must go before it; otherwise the receives must end first.
  ~LibfabricTransport() {
    if (!fabric_.binds_memory_to_endpoint()) fabric_.close_endpoint();
  }

  isomem_transport_capabilities capabilities() const {
    return {
        .flags = uint64_t(ISOMEM_TRANSPORT_RMA) |
                 (fabric_.needs_local_registration() ? 0 : ISOMEM_TRANSPORT_ANY_LOCAL_MEMORY) |
                 (fabric_.reaches_gpu_memory() ? ISOMEM_TRANSPORT_DEVICE_MEMORY : 0),
        .max_transfer_bytes = std::min<uint64_t>(fabric_.info().ep_attr->max_msg_size, 64 << 20),
        .max_message_bytes = sizeof(Slot::message)};
  }
  std::string device() const {
    return std::string(fabric_.info().fabric_attr->prov_name) + " " +
           fabric_.info().domain_attr->name;
  }
  Address address() const { return fabric_.address(); }
  plugin::Outcomes& outcomes() { return outcomes_; }

  std::unique_ptr<Memory> register_memory(const isomem_memory_range& range,
                                          isomem_remote_key& key) {
    const uint64_t remote = range.remote_access != 0 ? FI_REMOTE_READ | FI_REMOTE_WRITE : 0;
    auto memory =
        std::make_unique<Memory>(fabric_.register_memory(range, FI_READ | FI_WRITE | remote));
    plugin::write_key(key, RemoteKey{memory->key, memory->origin});
    return memory;
  }
  void unregister_memory(Memory&) {}

  size_t submit(std::span<const isomem_operation> operations) {
    const auto refused = std::ranges::find_if_not(
        operations, [this](const isomem_operation& operation) { return accept(operation); });
    return refused - operations.begin();
  }

  bool progress() {
    std::array<fi_cq_msg_entry, 32> entries;
    const ssize_t count = fi_cq_read(fabric_.queue(), entries.data(), entries.size());
    for (ssize_t i = 0; i < count; ++i) {
      finish(*static_cast<Request*>(entries[i].op_context), entries[i].len);
    }
    if (count < 0 && count != -FI_EAGAIN) read_error(count);
    post_receives();
    correspondence_.keep_up([this](int32_t pe, const Envelope& envelope) {
      return start({.kind = ISOMEM_OPERATION_SEND, .pe = pe}, envelope);
    });
    return count != -FI_EAGAIN;
  }

  // No event marks the end of a refusal, as when ofi_rxm has connected.
  int prepare_to_sleep() {
    const bool must_retry = std::exchange(refused_, false) || !unposted_.empty();
    return !must_retry && fabric_.may_sleep() ? poller_.descriptor_for_sleep() : -1;
  }

 private:
  struct Peer {
    fi_addr_t address;
    size_t requests = 0;
    Flushes flushes;
  };

  struct Request {
    fi_context2 context;  // The provider's, and first, so that a completion points at us.
    uint32_t kind = kReceive;
    int32_t pe;
    uint64_t bytes;
    uint64_t cookie;
    uint64_t round;
    Slot* slot;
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
    correspondence_.offered(operation);
    if (!start(operation, correspondence_.envelope_for(operation.pe))) return false;
    if (operation.kind == ISOMEM_OPERATION_SEND && !outcomes_.has_failed(operation.pe)) {
      correspondence_.sent(operation.pe);
      outcomes_.complete(operation.cookie);
    }
    return true;
  }

  bool start(const isomem_operation& operation, const Envelope& envelope) {
    Peer& peer = peer_of(operation.pe);
    const bool is_send = operation.kind == ISOMEM_OPERATION_SEND;
    if (free_requests_.empty() || peer.requests == kMaxRequestsPerPeer ||
        (is_send && free_slots_.empty())) {
      return false;
    }
    Request& request = *free_requests_.take();
    request = {.kind = operation.kind,
               .pe = operation.pe,
               .bytes = operation.bytes,
               .cookie = operation.cookie,
               .slot = is_send ? free_slots_.take() : nullptr};
    ++peer.requests;
    const ssize_t result = peer.address == FI_ADDR_NOTAVAIL ? -FI_EADDRNOTAVAIL
                           : is_send ? send(operation, envelope, peer, request)
                                     : transfer(operation, peer, request);
    if (result == 0) {
      if (operation.kind == ISOMEM_OPERATION_PUT) request.round = peer.flushes.put_started();
      return true;
    }
    release(request);
    if (result == -FI_EAGAIN) {
      refused_ = true;
      return false;
    }
    fail(request, library().strerror(-result));
    return true;
  }

  ssize_t send(const isomem_operation& operation, const Envelope& envelope, const Peer& peer,
               Request& request) {
    request.slot->envelope = envelope;
    std::copy_n(static_cast<const char*>(operation.local), operation.bytes, request.slot->message);
    return fi_send(fabric_.endpoint(), request.slot, sizeof envelope + operation.bytes,
                   slot_memory_.descriptor, peer.address, &request);
  }

  ssize_t transfer(const isomem_operation& operation, const Peer& peer, Request& request) {
    const auto key = plugin::read_key<RemoteKey>(operation);
    const auto* memory = reinterpret_cast<const Memory*>(operation.local_registration);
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
      const ssize_t result = fi_recv(fabric_.endpoint(), request->slot, sizeof(Slot),
                                     slot_memory_.descriptor, FI_ADDR_UNSPEC, request);
      if (result == -FI_EAGAIN) return;
      if (result == 0) continue;
      throw support::Error(ISOMEM_ERROR_NETWORK,
                           std::string("fi_recv: ") + library().strerror(-result));
    }
  }

  void release(Request& request) {
    if (request.kind == kReceive) return unposted_.push_back(&request);
    --peers_[request.pe]->requests;
    if (request.slot != nullptr) free_slots_.give_back(request.slot);
    free_requests_.give_back(&request);
  }

  void finish(Request& request, size_t received_bytes) {
    release(request);
    if (request.kind == kReceive) {
      if (received_bytes < sizeof(Envelope) || received_bytes > sizeof(Slot)) return;
      correspondence_.arrived(request.slot->envelope,
                              {request.slot->message, received_bytes - sizeof(Envelope)});
    } else if (request.kind != ISOMEM_OPERATION_SEND && !outcomes_.has_failed(request.pe)) {
      correspondence_.completed(request.pe, request.bytes);
      outcomes_.complete(request.cookie);
      if (request.kind != ISOMEM_OPERATION_PUT) return;
      peers_[request.pe]->flushes.put_ended(request.round, outcomes_);
    }
  }

  // A ping that fails is left to its timer, and a receive that fails is its sender's to report.
  void fail(const Request& request, const std::string& cause) {
    if (request.kind == kReceive || request.bytes == 0) return;
    correspondence_.fail(request.pe, request.kind, request.bytes, cause);
  }

  void read_error(ssize_t result) {
    fi_cq_err_entry error{};
    if (result != -FI_EAVAIL || fi_cq_readerr(fabric_.queue(), &error, 0) != 1) {
      throw support::Error(ISOMEM_ERROR_NETWORK,
                           std::string("fi_cq_read: ") + library().strerror(-result));
    }
    if (error.op_context == nullptr) return;  // The initiator of a bad access hears of it too.
    Request& request = *static_cast<Request*>(error.op_context);
    release(request);
    char text[256] = "";
    const char* detail =
        fi_cq_strerror(fabric_.queue(), error.prov_errno, error.err_data, text, sizeof text);
    fail(request, std::string(library().strerror(error.err)) + " (" +
                      (detail != nullptr ? detail : "") + ")");
  }

  isomem_transport_args args_;
  plugin::Outcomes outcomes_;
  plugin::Poller poller_;
  plugin::Correspondence correspondence_{args_, outcomes_, poller_};
  std::unique_ptr<Slot[]> slots_ =
      std::make_unique_for_overwrite<Slot[]>(kSendSlots + kReceiveSlots);
  plugin::Pool<Slot> free_slots_{slots_.get(), kSendSlots};
  std::vector<Request> requests_{kMaxRequests};
  plugin::Pool<Request> free_requests_{requests_.data(), requests_.size()};
  std::vector<Request> receives_{kReceiveSlots};
  std::vector<Request*> unposted_;
  std::vector<std::unique_ptr<Peer>> peers_;
  bool refused_ = false;
  Fabric fabric_;
  Memory slot_memory_;
};

}  // namespace
}  // namespace isomem::libfabric

const isomem_transport_plugin* isomem_transport_entry() {
  static constexpr auto kTable =
      isomem::plugin::TransportTable<isomem::libfabric::LibfabricTransport>::make(
          "libfabric", "Slingshot, EFA and other networks that libfabric drives", 30);
  return &kTable;
}
