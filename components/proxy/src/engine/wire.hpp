// What proxies say to each other. A message is a run of records, each followed by its payload and
// padded to whole words. The receiver carries them out in order, and answers in order.
#pragma once

#include <bit>
#include <cstdint>

namespace isomem::proxy {

static_assert(std::endian::native == std::endian::little, "values travel as their low bytes");

enum class RecordKind : uint8_t {
  kWrite = 1,        // Stores the payload at `place`; with a `width`, element by element.
  kRead = 2,         // Has no payload, and is answered with `bytes` bytes from `place`.
  kAtomic = 3,       // The payload is an AtomicOperands.
  kFetchAtomic = 4,  // Likewise, and is answered with the old value in 8 bytes.
  kSync = 5,  // Is answered with no bytes. Any answer shows that earlier records took effect.
  kAnswer = 6
};

struct Record {
  RecordKind kind;
  uint8_t width;
  uint8_t atomic;  // ISOMEM_ATOMIC_*
  uint8_t reserved;
  uint32_t bytes;
  uint64_t place;
};
static_assert(sizeof(Record) == 16);

struct AtomicOperands {
  uint64_t operand;
  uint64_t compare;
};

// No PE leaves more questions than this unanswered at one peer. So the peer can always take a
// message, however full its own way back is, and two full peers never wait for each other.
inline constexpr uint64_t kMaxQuestions = 1024;

}  // namespace isomem::proxy
