// Addresses, word arithmetic and the names that every part of the proxy uses.
#pragma once

#include <fmt/core.h>
#include <isomem/abi/base.h>

#include <isomem/support/fail.hpp>
#include <isomem/support/pe_names.hpp>
#include <string>

namespace isomem::proxy {

using support::Error;
using support::pe_name;

inline constexpr const char* kLogSubsystem = "proxy";

// Where a request comes from, which determines what memory its local operand can be. kReplySlot is
// a kernel's get into the ring's own pinned memory.
enum class Origin { kHost, kKernel, kReplySlot };

// An address, and which kind of memory lies there.
struct Location {
  char* address = nullptr;
  int32_t memory = ISOMEM_MEMORY_HOST;

  bool on_device() const { return memory == ISOMEM_MEMORY_DEVICE; }
  Location operator+(uint64_t bytes) const { return {address + bytes, memory}; }
};

inline uint64_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }
inline char* pointer_to(uint64_t address) { return reinterpret_cast<char*>(address); }

constexpr uint64_t round_to_words(uint64_t bytes) { return (bytes + 7) & ~uint64_t{7}; }

// Whether the range is one naturally aligned word of 1, 2, 4 or 8 bytes.
constexpr bool is_word(uint64_t address, uint64_t bytes) {
  return bytes - 1 < 8 && (bytes & (bytes - 1)) == 0 && (address & (bytes - 1)) == 0;
}

}  // namespace isomem::proxy
