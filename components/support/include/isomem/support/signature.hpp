// Signs records with an HMAC, which proves that their sender holds a shared secret.
#pragma once

#include <isomem/abi/services.h>

#include <array>
#include <string_view>
#include <type_traits>

namespace isomem::support {

using Signature = std::array<uint8_t, ISOMEM_SIGNATURE_BYTES>;

// A secret of ISOMEM_SECRET_BYTES bytes, which it does not own, and the function that signs with
// it.
struct SigningKey {
  using Hmac = decltype(isomem_services::sign);

  SigningKey(Hmac function, const uint8_t* bytes) : hmac(function), secret(bytes) {}
  // Implicit, so that a job can be passed wherever its secret is the key.
  SigningKey(const isomem_job& job)
      : hmac(job.services->sign), context(job.services->context), secret(job.secret) {}

  Hmac hmac;
  void* context = nullptr;
  const uint8_t* secret;
};

inline Signature sign_text(const SigningKey& key, std::string_view text) {
  Signature signature;
  key.hmac(key.context, key.secret, ISOMEM_SECRET_BYTES, text.data(), text.size(),
           signature.data());
  return signature;
}

template <class Record>
Signature sign_record(const SigningKey& key, const Record& record) {
  static_assert(std::has_unique_object_representations_v<Record>, "padding would be signed");
  return sign_text(key, {reinterpret_cast<const char*>(&record), sizeof record});
}

// The comparison takes constant time, so it does not reveal how much of a forgery is right.
template <class Record>
bool is_signed(const SigningKey& key, const Record& record, const Signature& claimed) {
  const Signature expected = sign_record(key, record);
  unsigned difference = 0;
  for (size_t i = 0; i < expected.size(); ++i) difference |= expected[i] ^ claimed[i];
  return difference == 0;
}

}  // namespace isomem::support
