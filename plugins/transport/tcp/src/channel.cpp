#include "channel.hpp"

#include <cinttypes>

#include "word_copy.hpp"

namespace isomem::tcp {

Channel::Channel(int32_t pe, const isomem_transport_args& args, Regions& regions,
                 plugin::Outcomes& outcomes)
    : pe_(pe), args_(args), regions_(regions), outcomes_(outcomes), outbox_(outcomes) {}

bool Channel::submit(const isomem_operation& operation) {
  if (outbox_.crowded()) return false;
  const auto bytes = static_cast<uint32_t>(operation.bytes);
  auto* local = static_cast<char*>(operation.local);
  const Question question{operation.kind, bytes, local, operation.cookie};
  if (operation.kind == ISOMEM_OPERATION_PUT) {
    outbox_.push({Opcode::kPut, bytes, operation.remote_address}, local, operation.cookie);
  } else if (operation.kind == ISOMEM_OPERATION_SEND) {
    outbox_.push({Opcode::kSend, bytes}, local, operation.cookie);
  } else {
    if (questions_.size() == kMaxQuestions) return false;
    questions_.push_back(question);
    outbox_.push(operation.kind == ISOMEM_OPERATION_GET
                     ? Frame{Opcode::kGet, bytes, operation.remote_address}
                     : Frame{Opcode::kFlush});
  }
  latest_ = question;
  return true;
}

std::span<char> Channel::space() {
  return reads_directly() ? landing_.rest
                          : std::span(inbox_.get() + filled_, kInboxBytes - filled_);
}

void Channel::received(size_t bytes) {
  if (reads_directly()) {
    landed(bytes);
  } else {
    filled_ += bytes;
    parse();
  }
}

void Channel::parse() {
  Piece unread(inbox_.get(), filled_);
  if (!landing_.rest.empty()) {
    const size_t bytes = std::min(unread.size(), landing_.rest.size());
    std::memcpy(landing_.rest.data(), unread.data(), bytes);
    landed(bytes);
    unread = unread.subspan(bytes);
  }
  while (unread.size() >= sizeof(Frame)) {
    Frame frame;
    std::memcpy(&frame, unread.data(), sizeof frame);
    const std::optional<size_t> used = act_on(frame, unread.subspan(sizeof frame));
    if (!used) break;
    unread = unread.subspan(sizeof frame + *used);
  }
  std::memmove(inbox_.get(), unread.data(), unread.size());
  filled_ = unread.size();
}

std::optional<size_t> Channel::act_on(const Frame& frame, Piece following) {
  if (heard_goodbye_) throw ProtocolError("it sent more after its goodbye");
  switch (frame.opcode) {
    case Opcode::kPut: return land({{registered("PUT", frame), frame.bytes}}, following);
    case Opcode::kGet:
      answer({Opcode::kGetAnswer, frame.bytes}, registered("GET", frame));
      return 0;
    case Opcode::kSend:
      if (frame.bytes == 0 || frame.bytes > kMaxMessageBytes) {
        throw ProtocolError("it sent a message of " + std::to_string(frame.bytes) + " bytes");
      }
      if (following.size() < frame.bytes) return std::nullopt;
      args_.receive(args_.context, pe_, following.data(), frame.bytes);
      return frame.bytes;
    case Opcode::kFlush: answer({Opcode::kFlushAnswer}, nullptr); return 0;
    case Opcode::kGetAnswer:
      return land({{answered_question(ISOMEM_OPERATION_GET, frame).local, frame.bytes}, true},
                  following);
    case Opcode::kFlushAnswer:
      answered_question(ISOMEM_OPERATION_FLUSH, frame);
      complete_question();
      return 0;
    case Opcode::kGoodbye: heard_goodbye_ = true; return 0;
  }
  throw ProtocolError("it sent the unknown opcode " + std::to_string(uint32_t(frame.opcode)));
}

std::optional<size_t> Channel::land(Landing landing, Piece following) {
  const size_t bytes = std::min(following.size(), landing.rest.size());
  if (bytes == landing.rest.size()) {
    copy_to_shared(landing.rest.data(), following.data(), bytes);
  } else if (landing.rest.size() > sizeof(uint64_t)) {
    std::memcpy(landing.rest.data(), following.data(), bytes);
  } else {
    return std::nullopt;  // A word must not land in two parts.
  }
  landing_ = landing;
  landed(bytes);
  return bytes;
}

void Channel::landed(size_t bytes) {
  landing_.rest = landing_.rest.subspan(bytes);
  if (landing_.rest.empty() && landing_.is_answer) complete_question();
}

char* Channel::registered(const char* operation, const Frame& frame) {
  char* memory = frame.bytes == 0 ? nullptr : regions_.find(frame.address, frame.bytes);
  if (memory != nullptr) return memory;
  char text[128];
  std::snprintf(text, sizeof text,
                "its %s of %" PRIu32 " bytes at 0x%" PRIx64 " is outside registered memory",
                operation, frame.bytes, frame.address);
  throw ProtocolError(text);
}

void Channel::answer(const Frame& frame, const char* payload) {
  while (!answer_ends_.empty() && answer_ends_.front() <= outbox_.bytes_consumed()) {
    answer_ends_.pop_front();
  }
  if (answer_ends_.size() == kMaxQuestions) throw ProtocolError("it asks without reading answers");
  outbox_.push(frame, payload);
  answer_ends_.push_back(outbox_.bytes_pushed());
}

const Channel::Question& Channel::answered_question(uint32_t kind, const Frame& frame) const {
  if (questions_.empty() || questions_.front().kind != kind ||
      (kind == ISOMEM_OPERATION_GET && questions_.front().bytes != frame.bytes)) {
    throw ProtocolError(std::string("it answered a ") + plugin::operation_name(kind) +
                        " that was not asked");
  }
  return questions_.front();
}

void Channel::complete_question() {
  outcomes_.complete(questions_.front().cookie);
  questions_.pop_front();
}

bool Channel::uses_unregistered_memory() const {
  const bool landing_outside = !landing_.rest.empty() && !landing_.is_answer &&
                               regions_.find(reinterpret_cast<uint64_t>(landing_.rest.data()),
                                             landing_.rest.size()) == nullptr;
  return landing_outside || outbox_.answers_from_outside(regions_);
}

std::string Channel::activity() const {
  const Question& operation = questions_.empty() ? latest_ : questions_.front();
  std::string link = "the link to PE " + std::to_string(pe_);
  if (operation.kind == 0) return link;
  const std::string text = plugin::describe(operation.kind, operation.bytes, pe_);
  return idle() ? link + ", last used for a " + text + "," : text;
}

}  // namespace isomem::tcp
