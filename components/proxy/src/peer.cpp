#include "peer.hpp"

namespace isomem::proxy {

void Peer::receive(std::span<const char> message) {
  for (uint64_t at = 0; at < message.size();) {
    Record record{};
    if (message.size() - at < sizeof record) throw Error(ISOMEM_ERROR_NETWORK, "a cut-off record");
    std::memcpy(&record, message.data() + at, sizeof record);
    at += sizeof record;

    const uint64_t payload_bytes = record.kind == RecordKind::kRead ? 0 : record.bytes;
    if (payload_bytes > message.size() - at) {
      throw Error(ISOMEM_ERROR_NETWORK, "a record that is longer than its message");
    }
    if (record.kind == RecordKind::kAnswer) {
      requester.take_answer(record, message.data() + at);
    } else {
      responder.serve(record, message.data() + at);
    }
    at += round_to_words(payload_bytes);
  }
}

// Answers and requests take turns at the buffers, so that a flood of one cannot starve the other.
bool Peer::fill_outbox() {
  answers_first = !answers_first;
  if (answers_first) responder.answer();
  const bool advanced = requester.advance();
  if (!answers_first) responder.answer();
  outbox.close();
  return advanced;
}

}  // namespace isomem::proxy
