// HMAC-SHA-1 (RFC 2104), with which a PE proves that it holds its job's secret.
#pragma once

#include <isomem/abi/services.h>

#include <array>
#include <string_view>

namespace isomem::runtime {

using Signature = std::array<uint8_t, ISOMEM_SIGNATURE_BYTES>;

Signature hmac_sha1(std::string_view key, std::string_view message);

}  // namespace isomem::runtime
