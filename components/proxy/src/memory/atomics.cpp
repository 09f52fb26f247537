// Dispatches atomics and word accesses on their width, to core's typed ones.
#include "memory/atomics.hpp"

#include <cstring>
#include <isomem/core/platform/narrow_float.hpp>
#include <isomem/core/platform/platform.hpp>

namespace isomem::proxy {
namespace {

// Calls `body` with a zero of the unsigned type that has `width` bytes.
template <class Body>
auto with_word_type(unsigned width, Body body) {
  switch (width) {
    case 1: return body(uint8_t{});
    case 2: return body(uint16_t{});
    case 4: return body(uint32_t{});
    default: return body(uint64_t{});
  }
}

template <class Word>
uint64_t modify_word(Word* word, const Atomic& atomic) {
  using core::modify;
  const auto value = static_cast<Word>(atomic.operand);
  const auto compare = static_cast<Word>(atomic.compare);
  switch (atomic.operation) {
    case ISOMEM_ATOMIC_SWAP: return modify<ISOMEM_ATOMIC_SWAP, true>(word, value, compare);
    case ISOMEM_ATOMIC_ADD: return modify<ISOMEM_ATOMIC_ADD, true>(word, value, compare);
    case ISOMEM_ATOMIC_AND: return modify<ISOMEM_ATOMIC_AND, true>(word, value, compare);
    case ISOMEM_ATOMIC_OR: return modify<ISOMEM_ATOMIC_OR, true>(word, value, compare);
    case ISOMEM_ATOMIC_XOR: return modify<ISOMEM_ATOMIC_XOR, true>(word, value, compare);
    case ISOMEM_ATOMIC_COMPARE_SWAP:
      return modify<ISOMEM_ATOMIC_COMPARE_SWAP, true>(word, value, compare);
    case ISOMEM_ATOMIC_FLOAT_ADD:
      if constexpr (sizeof(Word) > 1) {
        return modify<ISOMEM_ATOMIC_FLOAT_ADD, true>(word, value, compare);
      }
      [[fallthrough]];
    default: return core::load_acquire(word);
  }
}

}  // namespace

uint64_t Atomic::applied_to(uint64_t old) const {
  return with_word_type(width, [&]<class Word>(Word) -> uint64_t {
    auto word = static_cast<Word>(old);
    modify_word(&word, *this);
    return word;
  });
}

uint64_t apply_on_cpu(char* word, const Atomic& atomic) {
  return with_word_type(atomic.width, [&]<class Word>(Word) {
    return modify_word(reinterpret_cast<Word*>(word), atomic);
  });
}

uint64_t load_word(const char* from, unsigned width) {
  return with_word_type(width, [&]<class Word>(Word) -> uint64_t {
    return core::load_acquire(reinterpret_cast<const Word*>(from));
  });
}

void store_words(char* to, const char* from, uint64_t bytes, unsigned width) {
  with_word_type(width, [&]<class Word>(Word value) {
    for (uint64_t at = 0; at < bytes; at += sizeof value) {
      std::memcpy(&value, from + at, sizeof value);
      core::store_release(reinterpret_cast<Word*>(to + at), value);
    }
  });
}

}  // namespace isomem::proxy
