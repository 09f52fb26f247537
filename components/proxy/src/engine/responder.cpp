#include "engine/responder.hpp"

namespace isomem::proxy {

void Responder::serve(const Record& record, const char* payload) {
  switch (record.kind) {
    case RecordKind::kWrite: write(record, payload); break;
    case RecordKind::kAtomic: apply(record, payload); break;
    case RecordKind::kFetchAtomic: owe({false, sizeof(uint64_t), apply(record, payload)}); break;
    case RecordKind::kSync: owe({false, 0, 0}); break;
    case RecordKind::kRead:
      if (record.bytes == 0 || record.bytes > outbox_.max_payload()) {
        throw Error(ISOMEM_ERROR_NETWORK, "a read of " + std::to_string(record.bytes) + " bytes");
      }
      resources_.regions.resolve(record.place, record.bytes);
      owe({true, record.bytes, record.place});
      break;
    default:
      throw Error(ISOMEM_ERROR_NETWORK,
                  "a record of unknown kind " + std::to_string(static_cast<int>(record.kind)));
  }
}

void Responder::write(const Record& record, const char* payload) {
  if (record.width != 0 && !is_word(record.place | record.bytes, record.width)) {
    throw Error(ISOMEM_ERROR_NETWORK, "a write that does not fit its width");
  }
  resources_.memory.write(resources_.regions.resolve(record.place, record.bytes), payload,
                          record.bytes, record.width);
}

uint64_t Responder::apply(const Record& record, const char* payload) {
  AtomicOperands operands{};
  if (record.bytes == sizeof operands) std::memcpy(&operands, payload, sizeof operands);
  const Atomic atomic{record.atomic, record.width, operands.operand, operands.compare};
  if (record.bytes != sizeof operands || !atomic.is_valid_at(record.place)) {
    throw Error(ISOMEM_ERROR_NETWORK, "an atomic with a bad operation, width or alignment");
  }
  return resources_.memory.apply(resources_.regions.resolve(record.place, record.width), atomic);
}

void Responder::owe(const Answer& answer) {
  if (owed_.size() >= kMaxQuestions) {
    throw Error(ISOMEM_ERROR_NETWORK, "more unanswered questions than are allowed");
  }
  owed_.push_back(answer);
}

void Responder::answer() {
  for (; !owed_.empty(); owed_.pop_front()) {
    const Answer& next = owed_.front();
    Location from;
    if (next.is_read) from = resources_.regions.resolve(next.place_or_value, next.bytes);
    char* room = outbox_.add_record({.kind = RecordKind::kAnswer, .bytes = next.bytes}, next.bytes);
    if (room == nullptr) return;
    if (next.is_read) {
      resources_.memory.read(room, from, next.bytes);
    } else {
      std::memcpy(room, &next.place_or_value, next.bytes);
    }
  }
}

}  // namespace isomem::proxy
