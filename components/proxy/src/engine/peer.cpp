#include "engine/peer.hpp"

#include <algorithm>

namespace isomem::proxy {

[[gnu::noinline]] Requester& Peer::add_requester(uint32_t queue) {
  requesters.resize(std::max<size_t>(requesters.size(), queue + 1));
  requesters[queue] = std::make_unique<Requester>(resources, outbox, questions, pe, queue);
  return *turns.emplace_back(requesters[queue].get());
}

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
      take_answer(record, message.data() + at);
    } else {
      responder.serve(record, message.data() + at);
    }
    at += round_to_words(payload_bytes);
  }
}

void Peer::take_answer(const Record& record, const char* payload) {
  if (questions.empty() || questions.front().bytes != record.bytes) {
    throw Error(ISOMEM_ERROR_NETWORK,
                "an answer of " + std::to_string(record.bytes) + " bytes that nothing asked for");
  }
  questions.front().asker->take_answer(payload);
}

// Answers and requests take turns at the buffers, so that a flood of one cannot starve the other.
bool Peer::fill_outbox() {
  answers_first = !answers_first;
  if (answers_first) responder.answer();
  const bool advanced = advance_requesters();
  if (!answers_first) responder.answer();
  outbox.close();
  return advanced;
}

// The first queue to get any room goes to the back, so that a long transfer cannot keep it all.
bool Peer::advance_requesters() {
  bool advanced = false;
  auto served = turns.end();
  for (auto turn = turns.begin(); turn != turns.end(); ++turn) {
    const uint64_t backlog = resources.backlog;
    advanced |= (*turn)->advance();
    if (served == turns.end() && resources.backlog != backlog) served = turn;
  }
  if (served != turns.end()) std::rotate(served, served + 1, turns.end());
  return advanced;
}

bool Peer::has_work() const {
  return responder.owes_answers() || outbox.has_unsent() ||
         std::ranges::any_of(turns, [](const Requester* one) { return one->has_tasks(); });
}

bool Peer::is_settled() const {
  return std::ranges::all_of(turns, [](const Requester* one) { return one->is_settled(); });
}

void Peer::abandon(const Error& cause) {
  failure = &cause;
  burst_of_fence = kNoBurst;
  for (Requester* one : turns) one->abandon(cause);
  for (const Question& question : questions) resources.release(question.waiter, &cause);
  questions.clear();
  responder.abandon();
  outbox.abandon(cause);
}

}  // namespace isomem::proxy
