// A Unix datagram socket in the abstract namespace. It leaves nothing on disk, and having no
// connections, it has none that a stranger could hold open.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <isomem/support/descriptor.hpp>
#include <isomem/support/stopwatch.hpp>
#include <optional>

namespace isomem::heap {

using support::Descriptor;

// Only wait() blocks.
class Mailbox {
 public:
  using Name = std::array<uint8_t, 16>;
  enum class Delivery { kDone, kTryLater, kNobody };

  struct Letter {
    size_t bytes;  // As sent, which may be more than was stored.
    Descriptor attached;
  };

  // Opens one with a random name.
  Mailbox();

  const Name& name() const { return name_; }
  static bool exists(const Name& name);

  // `attached` may be closed.
  Delivery post(const Name& to, const void* data, size_t bytes, const Descriptor& attached);
  std::optional<Letter> take(void* data, size_t capacity);
  void wait(int milliseconds) const;

 private:
  Name name_{};
  Descriptor socket_;
  std::optional<support::Stopwatch> over_quota_;
};

}  // namespace isomem::heap
