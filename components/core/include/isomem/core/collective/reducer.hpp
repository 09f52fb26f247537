// A reducer is the part of a reduction that knows the element type and the operator. It has:
// - element_bytes().
// - number(), its kReductionNumber.
// - add_word(total, word, bytes, step), which combines the elements in the low `bytes` of an 8-byte
// word into a running total.
// - fold(lanes, inputs, outputs, bytes), which combines the inputs in order and writes the result
// to every output. An output may also be an input.
//
// Inputs and outputs are lists of addresses with `count`, operator[] and differing_bits(address).
// That has a bit set wherever one of the list's addresses may differ from the given one; only the
// low four bits are used, to choose the alignment.
#pragma once

#include <isomem/core/collective/operators.hpp>
#include <isomem/core/platform/group.hpp>

ISOMEM_BEGIN_CORE

// For collectives that only move data.
struct NoReducer {
  static constexpr bool kReduces = false;
  ISOMEM_FN size_t element_bytes() const { return 1; }
  ISOMEM_FN uint32_t number() const { return 0; }
};

// Whether this is a reduction's first or last add_word. Before the first and after the last, the
// total is plain elements in the Vector's low half. In between, its format is up to the reducer.
struct CombineStep {
  bool is_first;
  bool is_last;
};

// Stores a vector to an address that is aligned only to the element type, and to at least 4. No
// element is split.
template <size_t kAlignment>
ISOMEM_FN void store_in_parts(void* to, Vector value) {
  using Part = typename Sized<kAlignment == 8 ? 8 : 4>::Unsigned;
  struct Parts {
    Part at[sizeof(Vector) / sizeof(Part)];
  };
  const auto parts = bit_cast<Parts>(value);
  ISOMEM_UNROLL
  for (uint32_t k = 0; k < sizeof(Vector) / sizeof(Part); ++k) {
    store_data(static_cast<Part*>(to) + k, parts.at[k]);
  }
}

// The GPU's reducer. It keeps the running totals in registers.
template <class T, class Operator>
struct ElementReducer {
  static constexpr bool kReduces = true;
  Operator op;

  ISOMEM_FN size_t element_bytes() const { return sizeof(T); }
  ISOMEM_FN uint32_t number() const { return kReductionNumber<T, Operator>; }

  ISOMEM_FN Vector add_word(Vector total, uint64_t word, uint32_t bytes,
                            [[maybe_unused]] CombineStep step) const {
    if constexpr (kInFloat) {
      auto totals = step.is_first ? start(total.low) : bit_cast<Totals<uint64_t>>(total);
      add(totals, word, sizeof word);
      return step.is_last ? Vector{narrow<uint64_t>(totals), 0} : bit_cast<Vector>(totals);
    } else if constexpr (sizeof(word) % sizeof(T) == 0) {
      add(total.low, word, bytes);
      return {total.low, 0};
    } else {
      return {};  // Such elements are never packed.
    }
  }

  template <class Inputs, class Outputs>
  ISOMEM_FN void fold(Lanes lanes, Inputs inputs, Outputs outputs, size_t bytes) const {
    size_t head = bytes;
    size_t body = 0;
    if constexpr (sizeof(Vector) % sizeof(T) == 0) {
      const uint64_t first = address_of(inputs[0]);
      if (inputs.differing_bits(first) % sizeof(Vector) == 0 &&
          outputs.differing_bits(first) % 4 == 0 && first % sizeof(T) == 0) {
        head = smaller<size_t>(bytes, -first % sizeof(Vector));
        body = (bytes - head) / sizeof(Vector) * sizeof(Vector);
      }
      const size_t step = lanes.size * sizeof(Vector);
      ISOMEM_NO_UNROLL
      for (size_t at = lanes.rank * sizeof(Vector); at < body; at += 2 * step) {
        fold_vectors(inputs, outputs, head + at, at + step < body ? lanes.size : 0);
      }
    }
    ISOMEM_NO_UNROLL
    for (size_t at = rank_from_last(lanes) * sizeof(T); at < bytes - body;
         at += lanes.size * sizeof(T)) {
      fold_element(inputs, outputs, at < head ? at : at + body);
    }
  }

 private:
  static constexpr bool kInFloat = kAccumulatesInFloat<T, Operator>;
  using A = Accumulator<T, kInFloat>;

  // A Value for each element of a Unit.
  template <class Value, class Unit>
  struct Each {
    static constexpr uint32_t kCount = sizeof(Unit) / sizeof(T);  // NOLINT(bugprone-sizeof-*)
    Value at[kCount];
  };
  template <class Unit>
  using Totals = Each<float, Unit>;

  // Begins the running totals of a Unit. They are floats for 16-bit sums and products, and
  // otherwise stay packed in the Unit, which takes the fewest registers.
  template <class Unit>
  ISOMEM_FN static auto start(Unit unit) {
    if constexpr (kInFloat) {
      const auto elements = bit_cast<Each<T, Unit>>(unit);
      Totals<Unit> totals;
      ISOMEM_UNROLL
      for (uint32_t k = 0; k < Totals<Unit>::kCount; ++k) totals.at[k] = A::widen(elements.at[k]);
      return totals;
    } else {
      return unit;
    }
  }

  template <class Running, class Unit>
  ISOMEM_FN void add(Running& running, Unit unit, uint32_t bytes) const {
    auto totals = bit_cast<Each<typename A::Total, Unit>>(running);
    const auto elements = bit_cast<Each<T, Unit>>(unit);
    ISOMEM_UNROLL
    for (uint32_t k = 0; k < Each<T, Unit>::kCount; ++k) {
      if (k == 0 || k * sizeof(T) < bytes)
        totals.at[k] = op(totals.at[k], A::widen(elements.at[k]));
    }
    running = bit_cast<Running>(totals);
  }

  template <class Unit, class Running>
  ISOMEM_FN static Unit narrow(const Running& running) {
    if constexpr (kInFloat) {
      Each<T, Unit> elements;
      ISOMEM_UNROLL
      for (uint32_t k = 0; k < Running::kCount; ++k) elements.at[k] = A::narrow(running.at[k]);
      return bit_cast<Unit>(elements);
    } else {
      return running;
    }
  }

  // Reduces the vector at byte `at` and, unless `next` is zero, the one `next` vectors after it.
  template <class Inputs, class Outputs>
  ISOMEM_FN void fold_vectors(const Inputs& inputs, const Outputs& outputs, size_t at,
                              uint32_t next) const {
    struct Two {
      Vector first, second;
    };
    const auto load = [&](int index) {
      const auto* in = reinterpret_cast<const Vector*>(inputs[index] + at);
      return Two{load_data(in), next != 0 ? load_data(in + next) : Vector{}};
    };
    const Two own = load(0);
    auto first = start(own.first);
    auto second = start(own.second);
    ISOMEM_NO_UNROLL
    for (int index = 1; index < inputs.count; ++index) {
      const Two got = load(index);
      add(first, got.first, sizeof(Vector));
      if (next != 0) add(second, got.second, sizeof(Vector));
    }
    const Two total{narrow<Vector>(first), narrow<Vector>(second)};
    ISOMEM_NO_UNROLL
    for (int index = 0; index < outputs.count; ++index) {
      char* const out = outputs[index] + at;
      if (address_of(out) % sizeof(Vector) == 0) {
        store_data(reinterpret_cast<Vector*>(out), total.first);
        if (next != 0) store_data(reinterpret_cast<Vector*>(out) + next, total.second);
      } else {
        store_in_parts<alignof(T)>(out, total.first);
        if (next != 0) store_in_parts<alignof(T)>(out + next * sizeof(Vector), total.second);
      }
    }
  }

  template <class Inputs, class Outputs>
  ISOMEM_FN void fold_element(const Inputs& inputs, const Outputs& outputs, size_t at) const {
    typename A::Total total = A::widen(*reinterpret_cast<const T*>(inputs[0] + at));
    ISOMEM_NO_UNROLL
    for (int index = 1; index < inputs.count; ++index) {
      total = op(total, A::widen(*reinterpret_cast<const T*>(inputs[index] + at)));
    }
    ISOMEM_NO_UNROLL
    for (int index = 0; index < outputs.count; ++index) {
      *reinterpret_cast<T*>(outputs[index] + at) = A::narrow(total);
    }
  }
};

ISOMEM_END_CORE
