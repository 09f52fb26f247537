// The case for an atomic: its result, and its effect on a peer's word.
#include <fmt/core.h>

#include "cases/cases.hpp"

namespace conformance {

void add_atomic(Batch& batch, const Function& f, int distance) {
  const uint64_t seed = batch.begin(f, fmt::format("PE me + {}", distance));
  const Type type = f.type;
  const auto number = [&](int pe, int salt) {
    const uint64_t random = mix(seed, pe, salt);
    return is_real(type) ? static_cast<int64_t>(random % 1000) - 400 : static_cast<int64_t>(random);
  };
  // The first value makes an increment or an add carry out of the low 32 bits.
  const bool carries =
      !is_real(type) && (f.variant == Variant::kSum || f.variant == Variant::kIncrement);
  const auto first_of = [&](int pe) { return number(pe, 0) | (carries ? 0xffffffff : 0); };

  // The word is shifted by its own size, so that a two-byte type is not on a four-byte boundary.
  const Buffer word = batch.holding(
      Space::kSymmetric, pack({encode(type, first_of(my_pe()))}, type.bytes), type.bytes);
  const uint64_t found = encode(type, first_of(peer(distance)));
  Plan plan{.dest = word,
            .compare = found,
            .value = encode(type, number(my_pe(), 1)),
            .pe = peer(distance)};
  if (f.variant == Variant::kCompareSwap) {
    Plan miss = plan;
    miss.compare ^= uint64_t{1} << (8 * type.bytes - 1);
    miss.value = ~plan.value;
    batch.call(f, miss, found);
  }
  batch.call(f, plan, f.op == Op::kFetchAtomic ? found : 0);

  const Variant effect = f.variant == Variant::kCompareSwap ? Variant::kSet : f.variant;
  const int64_t last = combine(effect, type, first_of(my_pe()), number(peer(-distance), 1));
  batch.expect(word, pack({encode(type, last)}, type.bytes));
}

}  // namespace conformance
