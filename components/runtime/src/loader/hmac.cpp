#include "loader/hmac.hpp"

#include <algorithm>
#include <boost/uuid/detail/sha1.hpp>
#include <span>

namespace isomem::runtime {
namespace {

using Sha1Block = std::array<uint8_t, 64>;

Signature sha1_of(std::span<const uint8_t> first, std::string_view second) {
  boost::uuids::detail::sha1 hash;
  hash.process_bytes(first.data(), first.size());
  hash.process_bytes(second.data(), second.size());
  boost::uuids::detail::sha1::digest_type digest;
  hash.get_digest(digest);

  // Before Boost 1.86 the digest is five words, and since then twenty bytes.
  constexpr size_t kWidth = sizeof digest[0];
  Signature bytes{};
  static_assert(sizeof digest == sizeof bytes);
  for (size_t i = 0; i < bytes.size(); ++i) {
    bytes[i] = static_cast<uint8_t>(digest[i / kWidth] >> (8 * (kWidth - 1 - i % kWidth)));
  }
  return bytes;
}

Sha1Block masked_key(Sha1Block key, uint8_t mask) {
  for (uint8_t& byte : key) byte ^= mask;
  return key;
}

}  // namespace

Signature hmac_sha1(std::string_view key, std::string_view message) {
  Sha1Block block{};
  if (key.size() > block.size()) {
    const Signature shortened = sha1_of({}, key);
    std::copy(shortened.begin(), shortened.end(), block.begin());
  } else {
    std::copy(key.begin(), key.end(), block.begin());
  }
  const Signature inner = sha1_of(masked_key(block, 0x36), message);
  return sha1_of(masked_key(block, 0x5c),
                 {reinterpret_cast<const char*>(inner.data()), inner.size()});
}

}  // namespace isomem::runtime
