// Awkward element types with their operators, for the host's tests and the GPU's.
#pragma once

#include <isomem/isomem.hpp>

namespace isomem::tests {

// Each type has make(seed), ==, and a merge(a, b) that gives the same result in any order.
template <class Word, size_t kWords, size_t kAlignment = alignof(Word)>
struct alignas(kAlignment) Words {
  Word words[kWords];

  ISOMEM_HOST_DEVICE static Words make(size_t seed) {
    Words made;
    for (size_t at = 0; at < kWords; ++at) made.words[at] = static_cast<Word>(seed * 31 + at * 7);
    return made;
  }
  ISOMEM_HOST_DEVICE static Words merge(const Words& a, const Words& b) {
    Words merged;
    for (size_t at = 0; at < kWords; ++at) {
      merged.words[at] = static_cast<Word>(a.words[at] + b.words[at]);
    }
    return merged;
  }
  ISOMEM_HOST_DEVICE bool operator==(const Words& other) const {
    for (size_t at = 0; at < kWords; ++at) {
      if (words[at] != other.words[at]) return false;
    }
    return true;
  }
};

using ThreeBytes = Words<uint8_t, 3>;
using LoosePair = Words<uint32_t, 2>;  // Small enough to pack, but less aligned than it is long.
using OverAligned = Words<uint32_t, 5, 128>;
using Huge = Words<uint64_t, 1100>;  // Longer than the CPU reducer's chunk.

// It can be neither default-constructed nor assigned.
class Frozen {
 public:
  ISOMEM_HOST_DEVICE static Frozen make(size_t seed) {
    return Frozen(static_cast<uint32_t>(seed * 2654435761U));
  }
  ISOMEM_HOST_DEVICE static Frozen merge(const Frozen& a, const Frozen& b) {
    return Frozen(a.bits_ ^ b.bits_);
  }
  ISOMEM_HOST_DEVICE bool operator==(const Frozen& other) const { return bits_ == other.bits_; }

 private:
  ISOMEM_HOST_DEVICE explicit Frozen(uint32_t bits) : bits_(bits) {}
  const uint32_t bits_;
};

struct Merge {
  template <class T>
  ISOMEM_HOST_DEVICE T operator()(const T& a, const T& b) const {
    return T::merge(a, b);
  }
};

// Every compiler and pass must give a reduction the same id.
static_assert(detail::type_id<Merge>() == detail::hash_class_name("[T = Merge]"));
static_assert(detail::type_id<Huge>() == detail::hash_class_name("[T = Words]"));
static_assert(detail::kReductionId<Frozen, Merge> != detail::kReductionId<Huge, Merge>);

template <class T>
ISOMEM_HOST_DEVICE T contribution(int pe, size_t index) {
  return T::make(index * 101 + pe * 13 + 1);
}

template <class T>
ISOMEM_HOST_DEVICE void contribute(T* elements, size_t count, int pe) {
  for (size_t at = 0; at < count; ++at) new (elements + at) T(contribution<T>(pe, at));
}

// The contributions of the first `pes` PEs.
template <class T>
ISOMEM_HOST_DEVICE T merged(int pes, size_t index) {
  alignas(T) unsigned char room[sizeof(T)];
  const T* sum = new (room) T(contribution<T>(0, index));
  for (int pe = 1; pe < pes; ++pe) {
    const T next = T::merge(*sum, contribution<T>(pe, index));
    sum = new (room) T(next);
  }
  return *sum;
}

}  // namespace isomem::tests
