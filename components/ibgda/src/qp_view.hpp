// What the host can learn about a QP that other threads post to, from its doorbell record and CQ.
#pragma once

#include <isomem/abi/nic.h>

#include <optional>
#include <string>

namespace isomem::ibgda {

class QpView {
 public:
  explicit QpView(const isomem_nic_qp& qp) : qp_(qp) {}

  // The doorbell record: the low 16 bits of the index after the last published WQE.
  uint16_t published() const;
  // Whether all WQEs before index `end` have succeeded. It turns false again 32768 WQEs later.
  bool has_completed(uint16_t end) const;
  // A value that changes with every CQE.
  uint64_t newest_cqe_stamp() const;

  // Describes the first error CQE, if there is one, as in "a write failed: ...".
  std::optional<std::string> failure() const;
  // The same, but only once every published WQE has a CQE. Until then the NIC may use their
  // buffers.
  std::optional<std::string> failure_if_drained() const;

  // Rings for the WQEs before index `end`, which the doorbell record already covers.
  void ring_doorbell(uint16_t end) const;

 private:
  template <class Word>
  Word cqe_field(uint32_t cqe, size_t offset) const;
  uint8_t cqe_opcode(uint32_t cqe) const;
  bool is_error(uint32_t cqe) const;
  bool completes(uint32_t cqe, uint16_t end) const;
  uint32_t newest_cqe() const;

  isomem_nic_qp qp_;
};

}  // namespace isomem::ibgda
