// Copies that move an aligned word in one access, because other threads poll or update it.
#pragma once

#include <cstdint>
#include <cstring>

namespace isomem::tcp {

// Calls `visit` with a zero of the word's type, if the range is one aligned word.
template <class Visit>
bool as_word(const void* address, size_t bytes, Visit visit) {
  if ((reinterpret_cast<uintptr_t>(address) & (bytes - 1)) != 0) return false;
  switch (bytes) {
    case 8: visit(uint64_t{}); return true;
    case 4: visit(uint32_t{}); return true;
    case 2: visit(uint16_t{}); return true;
    case 1: visit(uint8_t{}); return true;
    default: return false;
  }
}

// The release store lets a thread that sees the word also see the PUTs that came before it.
inline void copy_to_shared(char* shared, const char* from, size_t bytes) {
  const bool done = as_word(shared, bytes, [&](auto word) {
    std::memcpy(&word, from, sizeof word);
    __atomic_store_n(reinterpret_cast<decltype(word)*>(shared), word, __ATOMIC_RELEASE);
  });
  if (!done) std::memcpy(shared, from, bytes);
}

inline void copy_from_shared(char* to, const char* shared, size_t bytes) {
  const bool done = as_word(shared, bytes, [&](auto word) {
    word = __atomic_load_n(reinterpret_cast<const decltype(word)*>(shared), __ATOMIC_ACQUIRE);
    std::memcpy(to, &word, sizeof word);
  });
  if (!done) std::memcpy(to, shared, bytes);
}

}  // namespace isomem::tcp
