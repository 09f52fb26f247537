// The protocol with one peer: operations become bytes, and the peer's bytes become effects.
// It knows no socket, and trusts nothing that it reads.
#pragma once

#include <isomem/abi/transport.h>

#include <deque>
#include <memory>
#include <span>
#include <string>

#include "outbox.hpp"

namespace isomem::tcp {

class Channel {
 public:
  Channel(int32_t pe, const isomem_transport_args& args, Regions& regions,
          plugin::Outcomes& outcomes);

  // False if there is no room yet.
  bool submit(const isomem_operation& operation);
  Outbox& outbox() { return outbox_; }

  // Where the next bytes from the peer belong; for a large payload, its final place.
  std::span<char> space();
  // Acts on `bytes` bytes that were written there. Throws ProtocolError.
  void received(size_t bytes);

  bool heard_goodbye() const { return heard_goodbye_; }
  bool idle() const { return outbox_.empty() && questions_.empty(); }
  bool uses_unregistered_memory() const;
  // For a failure's message: the oldest operation that awaits an answer, or else the latest.
  std::string activity() const;

 private:
  static constexpr size_t kInboxBytes = 2 * kMaxMessageBytes;
  static constexpr size_t kSmallestDirectRead = 16 << 10;

  struct Question {
    uint32_t kind;
    uint32_t bytes;
    char* local;
    uint64_t cookie;
  };

  // The rest of a payload that arrives in parts.
  struct Landing {
    std::span<char> rest;
    bool is_answer = false;
  };

  bool reads_directly() const { return landing_.rest.size() >= kSmallestDirectRead; }
  void parse();
  // Gives how many of the bytes after the header it used, or nothing if it needs more.
  std::optional<size_t> act_on(const Frame& frame, Piece following);
  std::optional<size_t> land(Landing landing, Piece following);
  void landed(size_t bytes);
  char* registered(const char* operation, const Frame& frame);
  void answer(const Frame& frame, const char* payload);
  const Question& answered_question(uint32_t kind, const Frame& frame) const;
  void complete_question();

  int32_t pe_;
  const isomem_transport_args& args_;
  Regions& regions_;
  plugin::Outcomes& outcomes_;
  Outbox outbox_;
  std::deque<Question> questions_;
  std::deque<uint64_t> answer_ends_;  // Where each unsent answer ends, in the outbox's count.
  Question latest_{};
  std::unique_ptr<char[]> inbox_ = std::make_unique_for_overwrite<char[]>(kInboxBytes);
  size_t filled_ = 0;
  Landing landing_;
  bool heard_goodbye_ = false;
};

}  // namespace isomem::tcp
