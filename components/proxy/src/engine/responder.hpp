// Carries out one peer's records on this PE's memory. It trusts nothing in them.
#pragma once

#include <deque>

#include "engine/outbox.hpp"

namespace isomem::proxy {

class Responder {
 public:
  Responder(Resources& resources, Outbox& outbox) : resources_(resources), outbox_(outbox) {}

  // Never needs a buffer, so it cannot be held up. Throws if the record is malformed.
  void serve(const Record& record, const char* payload);

  // Puts as many answers in the outbox as it has room for.
  void answer();
  bool owes_answers() const { return !owed_.empty(); }
  void abandon() { owed_.clear(); }

 private:
  // A read is done only when its answer has a buffer to go into.
  struct Answer {
    bool is_read;
    uint32_t bytes;
    uint64_t place_or_value;
  };

  void write(const Record& record, const char* payload);
  uint64_t apply(const Record& record, const char* payload);
  void owe(const Answer& answer);

  Resources& resources_;
  Outbox& outbox_;
  std::deque<Answer> owed_;
};

}  // namespace isomem::proxy
