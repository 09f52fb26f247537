// Proof that a record comes from a holder of the job's secret.
#pragma once

#include <isomem/abi/services.h>

#include <array>
#include <type_traits>

namespace isomem::plugin {

using Signature = std::array<uint8_t, ISOMEM_SIGNATURE_BYTES>;

template <class Record>
Signature sign_record(const isomem_job& job, const Record& record) {
  static_assert(std::has_unique_object_representations_v<Record>, "padding would be signed");
  Signature signature;
  job.services->sign(job.services->context, job.secret, sizeof job.secret, &record, sizeof record,
                     signature.data());
  return signature;
}

// Takes as long wherever the first difference is.
template <class Record>
bool is_signed(const isomem_job& job, const Record& record, const Signature& claimed) {
  const Signature expected = sign_record(job, record);
  unsigned difference = 0;
  for (size_t i = 0; i < expected.size(); ++i) difference |= expected[i] ^ claimed[i];
  return difference == 0;
}

}  // namespace isomem::plugin
