// Helpers for sizes and addresses.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>

namespace isomem::heap {

inline constexpr uint64_t kMiB = uint64_t{1} << 20;
inline constexpr uint64_t kGiB = uint64_t{1} << 30;

// Memory is committed and mapped in whole pages of this size: a GPU page, and a CPU huge page.
inline constexpr uint64_t kPageBytes = 2 * kMiB;

// `unit` must be a power of two.
constexpr uint64_t round_up(uint64_t value, uint64_t unit) {
  return (value + unit - 1) & ~(unit - 1);
}

inline uint64_t address_bits(const void* address) { return reinterpret_cast<uintptr_t>(address); }

inline std::string address_text(const void* address) { return fmt::format("{}", address); }

}  // namespace isomem::heap
