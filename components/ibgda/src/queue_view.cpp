#include "queue_view.hpp"

#include <isomem/core/call/describe.hpp>
#include <isomem/core/ibgda/send_queue.hpp>

namespace isomem::ibgda {
namespace mlx5 {

// Offsets in a completion.
enum : size_t { kClock = 48, kVendorCause = 54, kCause = 55, kOpcode = 56 };
enum : uint8_t { kSucceeded = 0, kNeverWritten = 15 };
enum : uint8_t { kFlushedAfterFailure = 0x05 };

inline const char* cause_name(uint8_t cause) {
  switch (cause) {
    case 0x01: return "local length error";
    case 0x02: return "malformed request";
    case 0x04: return "local protection error";
    case kFlushedAfterFailure: return "the queue had failed already";
    case 0x12: return "the peer's NIC found the request invalid";
    case 0x13: return "remote access error";
    case 0x14: return "remote operation error";
    case 0x15: return "the peer's NIC does not answer";
    default: return "an error of the NIC";
  }
}

inline const char* request_name(uint8_t opcode) {
  if (opcode == core::kNicWrite) return "a write";
  if (opcode == core::kNicRead) return "a read";
  return opcode == core::kNicFetchAdd || opcode == core::kNicCompareSwap ? "an atomic"
                                                                         : "a request";
}

}  // namespace mlx5

template <class Word>
Word QueueView::field(uint32_t completion, size_t offset) const {
  return core::load_acquire(
      core::offset_by(static_cast<const Word*>(queue_.completions),
                      completion * size_t{ISOMEM_IBGDA_ENTRY_BYTES} + offset));
}

// The last entry of the lap that the first belongs to. The NIC may have gone on since.
uint32_t QueueView::newest() const {
  const auto lap_of = [&](uint32_t completion) {
    const uint8_t last = field<uint32_t>(completion, core::CompletionEnd::kOffset) >> 24;
    return last >> 4 == mlx5::kNeverWritten ? 2 : last & 1;
  };
  const int lap = lap_of(0);
  uint32_t found = 0;
  for (uint32_t step = queue_.completion_count / 2; step != 0; step /= 2) {
    if (lap_of(found + step) == lap) found += step;
  }
  return found;
}

uint16_t QueueView::published() const {
  return core::big_endian(core::load_acquire(queue_.record));
}

bool QueueView::has_completed(uint16_t count) const {
  const core::CompletionEnd end{field<uint32_t>(newest(), core::CompletionEnd::kOffset)};
  if (end.word >> 28 == mlx5::kNeverWritten) return count == 0;
  return end.word >> 28 == mlx5::kSucceeded && static_cast<int16_t>(end.covers(count)) >= 0;
}

uint64_t QueueView::stamp() const {
  const uint32_t completion = newest();
  return field<uint64_t>(completion, mlx5::kClock) ^
         field<uint32_t>(completion, core::CompletionEnd::kOffset);
}

std::optional<std::string> QueueView::failure() const {
  const auto has_failed = [&](uint32_t completion) {
    const uint32_t kind = field<uint32_t>(completion, core::CompletionEnd::kOffset) >> 28;
    return kind != mlx5::kSucceeded && kind != mlx5::kNeverWritten;
  };
  uint32_t first = newest();
  if (!has_failed(first)) return std::nullopt;
  for (uint32_t at = 0; at < queue_.completion_count; ++at) {
    if (has_failed(at) && field<uint8_t>(at, mlx5::kCause) != mlx5::kFlushedAfterFailure)
      first = at;
  }
  const auto cause = field<uint8_t>(first, mlx5::kCause);
  return std::string(mlx5::request_name(field<uint8_t>(first, mlx5::kOpcode))) +
         " failed: " + mlx5::cause_name(cause) + " (syndrome " + core::hexadecimal(cause) +
         ", vendor error " + core::hexadecimal(field<uint8_t>(first, mlx5::kVendorCause)) + ")";
}

void QueueView::ring(uint16_t count) const {
  const size_t slot = (count - 1U) & (queue_.request_count - 1);
  core::store_to_device(queue_.doorbell,
                        core::load_relaxed(core::offset_by(static_cast<uint64_t*>(queue_.requests),
                                                           slot * ISOMEM_IBGDA_ENTRY_BYTES)));
}

}  // namespace isomem::ibgda
