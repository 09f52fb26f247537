// Everything on its way to one peer: the message being filled, operations that the transport has
// yet to take, and those that it has yet to complete.
#pragma once

#include <cstring>
#include <optional>
#include <vector>

#include "engine/resources.hpp"
#include "engine/wire.hpp"

namespace isomem::proxy {

class Requester;

// What to do when an operation completes. A run of staged puts shares one.
struct Pending {
  uint16_t operations = 0;  // Those that have yet to complete.
  uint8_t kind = 0;         // ISOMEM_OPERATION_*
  uint8_t shift = 0;        // Where the result of an atomic lies in its 64-bit word, in bits.
  uint32_t bytes = 0;
  Waiter* waiter = nullptr;
  Requester* requester = nullptr;  // Null for a SEND or a staged put, which nothing awaits.
  Buffer* buffer = nullptr;
  const isomem_registration* registration = nullptr;
  const char* staged = nullptr;  // A staged get copies `bytes` from here to `to`.
  Location to;
};

// A region's aligned words of one width. The first is left out, since a put to it must not merge
// with one to the region before.
struct WordRange {
  uint64_t start;
  uint64_t bytes;
  unsigned width;

  bool holds(uint64_t address) const {
    return address - start - 1 < bytes - 1 && (address & (width - 1)) == 0;
  }
};

// For a vector that grows without clearing what is about to be written.
template <class T>
struct Uncleared : std::allocator<T> {
  void construct(T* place) { new (place) T; }
};

class Outbox {
 public:
  // Room for a write has this many spare bytes after it, so small ones are copied at a fixed size.
  static constexpr uint64_t kSlack = 16;

  Outbox(Resources& resources, int32_t pe);

  // A cookie holds, from the top: the PE, the operation's place in its run, and its Pending's
  // index.
  static int32_t pe_of(uint64_t cookie) { return static_cast<int32_t>(cookie >> 32); }
  static bool share_a_run(uint64_t cookie, uint64_t other) {
    return ((cookie ^ other) & ~(0xffff * kNextInRun)) == 0;
  }

  // The most that one record, or one staged operation, can carry.
  uint64_t max_payload() const { return capacity_ - sizeof(Record); }

  // All three give the room for the payload, or null until some operation completes.
  char* add_record(const Record& record, uint64_t payload_bytes);
  char* add_write(uint64_t place, unsigned width, uint64_t bytes);
  char* add_staged_put(const RemoteRegion& remote, uint64_t offset, unsigned width, uint64_t bytes);
  // Likewise null. The entry lasts until the next addition.
  Pending* add_staged_get(const RemoteRegion& remote, uint64_t offset, uint32_t bytes, Location to,
                          Waiter* waiter);

  // These add the first so many values that go to `words`, as the very first must, and give their
  // number. `place` and `remote` are those of that region.
  using Values = std::span<const ValueRun::Value>;
  size_t add_writes(Values values, WordRange words, uint64_t place);
  size_t add_staged_puts(Values values, WordRange words, const RemoteRegion& remote);

  // What comes next must land after what came before, or lies in another region.
  void stop_merging() { write_end_ = put_end_ = kNowhere; }

  bool can_post() const { return operations_ < kMaxOperations; }
  // Whether a quarter of its operations and of its buffers are unused.
  bool has_room_to_spare() const {
    return operations_ < kMaxOperations / 4 * 3 && buffers_held_ < most_buffers() / 4 * 3;
  }
  void post(const isomem_operation& operation, const Pending& pending);

  // Makes the open message ready to go. Copies into it must finish before either of the next two.
  void close();
  // Offers the operations to the transport, and says whether it took any.
  bool submit();
  // Messages to this PE itself skip the transport.
  template <class Receive>
  bool loop_back(Receive receive) {
    for (Buffer* message : looped_) receive(std::span<const char>(message->data, message->used));
    return forget_looped();
  }
  bool has_unsent() const { return message_ != nullptr || !unsent_.empty() || !looped_.empty(); }

  // For `count` operations of one run. The entry and a staged get's bytes last until the next
  // addition. Throws for an unknown cookie.
  const Pending& complete(uint64_t cookie, size_t count = 1);

  bool uses(const isomem_registration* registration) const;
  // Whether a PUT or GET with no staging has yet to complete.
  bool has_direct() const;
  // Fails the waiters and drops what is unsent. The rest may still complete.
  void abandon(const Error& failure);
  // For when the transport has given up on the peer, so that nothing will complete.
  void reclaim();

 private:
  static constexpr uint64_t kNowhere = ~uint64_t{0};
  static constexpr size_t kMaxOperations = 1024;
  static constexpr uint64_t kNextInRun = 1 << 16;

  size_t most_buffers() const { return resources_.buffers.count() / 4; }
  Buffer* take_buffer();
  void drop_buffer(Buffer* buffer);
  bool open_message();
  void close_message();
  char* stage(uint64_t bytes);
  Pending& add_operation(uint32_t kind, uint64_t bytes);
  Pending& post_staged(uint8_t kind, const RemoteRegion& remote, uint64_t offset, char* room,
                       uint32_t bytes);
  bool forget_looped();

  Resources& resources_;
  int32_t pe_;
  uint64_t capacity_;
  size_t buffers_held_ = 0;

  Buffer* message_ = nullptr;
  Record* last_record_ = nullptr;
  uint64_t write_end_ = kNowhere;  // The place at which a write would continue `last_record_`.

  Buffer* staging_ = nullptr;
  uint64_t put_end_ = kNowhere;  // The address at which a put would continue the last operation.
  unsigned put_width_ = 0;
  bool run_is_open_ = false;  // The last operation is a put from `staging_`.

  std::vector<isomem_operation, Uncleared<isomem_operation>> unsent_;
  std::vector<Buffer*> looped_;
  std::vector<Pending> pending_;
  std::vector<uint32_t> unused_;
  size_t operations_ = 0;
};

[[gnu::always_inline]] inline char* Outbox::add_record(const Record& record,
                                                       uint64_t payload_bytes) {
  const uint64_t bytes = sizeof record + payload_bytes;
  const bool fits = message_ != nullptr && round_to_words(message_->used) + bytes <= capacity_;
  if (!fits && !open_message()) return nullptr;
  const uint64_t at = round_to_words(message_->used);
  last_record_ = new (message_->data + at) Record(record);
  write_end_ = kNowhere;
  message_->used = at + bytes;
  resources_.backlog += bytes;
  return message_->data + at + sizeof record;
}

[[gnu::always_inline]] inline char* Outbox::add_write(uint64_t place, unsigned width,
                                                      uint64_t bytes) {
  char* payload = nullptr;
  if (place == write_end_ && width == last_record_->width && message_->used + bytes <= capacity_) {
    payload = message_->data + message_->used;
    message_->used += bytes;
    last_record_->bytes += bytes;
    resources_.backlog += bytes;
  } else {
    payload = add_record({.kind = RecordKind::kWrite,
                          .width = static_cast<uint8_t>(width),
                          .bytes = static_cast<uint32_t>(bytes),
                          .place = place},
                         bytes);
  }
  if (payload != nullptr) write_end_ = place + bytes;
  return payload;
}

}  // namespace isomem::proxy
