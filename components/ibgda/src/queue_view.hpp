// What the host can tell of a queue that others drive, from the memory that the NIC uses.
#pragma once

#include <isomem/abi/nic.h>

#include <optional>
#include <string>

namespace isomem::ibgda {

class QueueView {
 public:
  explicit QueueView(const isomem_nic_queue& queue) : queue_(queue) {}

  // The low 16 bits of the count of requests that the NIC has been told of.
  uint16_t published() const;
  // Whether all before such a count are complete. It says no again 32768 requests later.
  bool has_completed(uint16_t count) const;
  // Differs after each completion.
  uint64_t stamp() const;
  // "a write failed: ...", once one has.
  std::optional<std::string> failure() const;

  void ring(uint16_t count) const;

 private:
  template <class Word>
  Word field(uint32_t completion, size_t offset) const;
  uint32_t newest() const;

  isomem_nic_queue queue_;
};

}  // namespace isomem::ibgda
