// The buffers of a sweep: fills each source with known data, and checks what arrives in each dest.
#pragma once

#include <string>

#include "job.hpp"
#include "operations/operations.hpp"

namespace isomem::bench {

class Payload {
 public:
  // Collective. The buffers are large enough for any point whose buffer_bytes is at most `bytes`.
  Payload(Job& job, size_t bytes);

  // Each works on this PE's buffers alone.
  void fill_source(Element element);
  void clear_dest(const Point& point) const;
  void clear_signal() const;
  // Describes the first wrong byte, after a batch of `iterations` that began with a cleared dest.
  // The text is empty if all are right.
  std::string find_wrong(const Point& point, uint64_t iterations) const;

  Work work(const Point& point, uint64_t iterations) const;

 private:
  // Writes the expected contents of dest from `offset` on, and returns how many bytes it wrote,
  // which is at most `room`.
  size_t expect(const Point& point, uint64_t iterations, size_t offset, char* out,
                size_t room) const;
  size_t expect_counters(const Point& point, uint64_t iterations, char* out) const;
  bool receives(const Operation& operation) const;

  const Job& job_;
  size_t bytes_;
  char* source_;
  char* dest_;
  uint64_t* signal_;
  Element source_holds_ = Element::kNone;
};

}  // namespace isomem::bench
