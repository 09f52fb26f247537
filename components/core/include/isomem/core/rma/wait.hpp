// Waits and tests on the caller's own memory. One that succeeds acts as an acquire.
#pragma once

#include <isomem/core/call/poll.hpp>

ISOMEM_BEGIN_CORE

enum Comparison : int { kEqual, kNotEqual, kGreater, kLessOrEqual, kLess, kGreaterOrEqual };

inline constexpr size_t kNoIndex = ~size_t{0};

ISOMEM_FN void check_comparison(Call call, int comparison) {
  if (static_cast<uint32_t>(comparison) > kGreaterOrEqual) {
    fail(call, {ISOMEM_CAUSE_BAD_COMPARISON, comparison});
  }
}

template <class T>
ISOMEM_FN bool holds(T seen, int comparison, T value) {
  switch (comparison) {
    case kEqual: return seen == value;
    case kNotEqual: return seen != value;
    case kGreater: return seen > value;
    case kLessOrEqual: return seen <= value;
    case kLess: return seen < value;
    default: return seen >= value;
  }
}

// Reads a variable with an ordinary load. The host has another Reader for a heap in GPU memory.
struct InPlace {
  template <class T>
  ISOMEM_FN T operator()(const T* variable) const {
    return load_polled(variable);
  }
};

// The arguments of a wait or a test. Each variable is compared with `value`, or with its own entry
// of `values`. A non-zero entry of `mask` excludes its variable.
template <class T, class Reader = InPlace>
struct Conditions {
  const T* variables;
  size_t count;
  const int* mask;
  int comparison;
  T value;
  const T* values;
  Reader read;
  bool needs_values = false;  // Lets the host report a null `values` as an error.

  ISOMEM_FN bool includes(size_t at) const { return mask == nullptr || mask[at] == 0; }
  ISOMEM_FN T value_at(size_t at) const {
    if (values == nullptr) return value;
    T own;
    copy_object(&own, __builtin_assume_aligned(values + at, sizeof own), sizeof own);
    return own;  // Copied as bytes, as the program may use another integer type.
  }
  ISOMEM_FN bool is_met(size_t at) const {
    return holds(read(variables + at), comparison, value_at(at));
  }

  ISOMEM_FN size_t first_included() const {
    ISOMEM_NO_UNROLL
    for (size_t at = 0; at < count; ++at) {
      if (includes(at)) return at;
    }
    return kNoIndex;
  }

  ISOMEM_FN void record_failure(Call call, size_t at = 0) const {
    record_failed_poll(call, address_of(variables), [&] { return read(variables + at); });
  }

  ISOMEM_FN Diagnostic awaited(size_t at) const {
    return {ISOMEM_CAUSE_WAITING_VALUE, static_cast<int64_t>(address_of(variables + at)),
            comparison, static_cast<int64_t>(value_at(at)),
            static_cast<int64_t>(read(variables + at))};
  }
};

// Returns the value that met the condition.
template <class T, class Reader>
ISOMEM_FN T wait_for_one(Call call, const Conditions<T, Reader>& conditions, size_t at = 0) {
  check_comparison(call, conditions.comparison);
  const T value = conditions.value_at(at);
  T seen;
  spin_until(
      call,
      [&] {
        seen = conditions.read(conditions.variables + at);
        return holds(seen, conditions.comparison, value);
      },
      [&] { return conditions.awaited(at); });
  acquire_polled();
  return seen;
}

template <class T, class Reader>
ISOMEM_FN void wait_for_all(Call call, const Conditions<T, Reader>& conditions) {
  ISOMEM_NO_UNROLL
  for (size_t at = 0; at < conditions.count; ++at) {
    if (conditions.includes(at)) wait_for_one(call, conditions, at);
  }
}

template <class T, class Reader>
ISOMEM_FN bool test_all(Call call, const Conditions<T, Reader>& conditions) {
  check_comparison(call, conditions.comparison);
  for (size_t at = 0; at < conditions.count; ++at) {
    if (conditions.includes(at) && !conditions.is_met(at)) {
      conditions.record_failure(call, at);
      return false;
    }
  }
  record_successful_poll(call, address_of(conditions.variables));
  acquire_polled();
  return true;
}

// Starts at a varying index, so that repeated calls eventually return every variable that is ready.
template <class T, class Reader>
ISOMEM_FN size_t test_any(Call call, const Conditions<T, Reader>& conditions) {
  check_comparison(call, conditions.comparison);
  if (conditions.count == 0) return kNoIndex;
  size_t at = pseudo_random() % static_cast<uint32_t>(smaller<size_t>(conditions.count, 1U << 31));
  ISOMEM_NO_UNROLL
  for (size_t tried = 0; tried < conditions.count; ++tried) {
    if (conditions.includes(at) && conditions.is_met(at)) {
      acquire_polled();
      return at;
    }
    if (++at == conditions.count) at = 0;
  }
  return kNoIndex;
}

template <class T, class Reader>
ISOMEM_FN size_t test_some(Call call, const Conditions<T, Reader>& conditions, size_t* indices) {
  check_comparison(call, conditions.comparison);
  size_t found = 0;
  ISOMEM_NO_UNROLL
  for (size_t at = 0; at < conditions.count; ++at) {
    if (conditions.includes(at) && conditions.is_met(at)) indices[found++] = at;
  }
  if (found != 0) acquire_polled();
  return found;
}

// Runs `test` once. If the call `waits`, it repeats it until the result is not `nothing`, unless
// the mask excludes every variable.
template <class T, class Reader, class Test>
ISOMEM_FN size_t repeat_test(Call call, const Conditions<T, Reader>& conditions, bool waits,
                             size_t nothing, Test test) {
  if (!waits) {
    const size_t found = test();
    if (found != nothing) record_successful_poll(call, address_of(conditions.variables));
    if (found == nothing && conditions.count != 0) conditions.record_failure(call);
    return found;
  }
  const size_t first = conditions.first_included();
  size_t result = nothing;
  if (first == kNoIndex) return result;
  spin_until(
      call, [&] { return (result = test()) != nothing; },
      [&] { return conditions.awaited(first); });
  return result;
}

template <class T, class Reader>
ISOMEM_FN size_t find_any(Call call, const Conditions<T, Reader>& conditions, bool waits) {
  return repeat_test(call, conditions, waits, kNoIndex, [&] { return test_any(call, conditions); });
}

template <class T, class Reader>
ISOMEM_FN size_t find_some(Call call, const Conditions<T, Reader>& conditions, size_t* indices,
                           bool waits) {
  return repeat_test(call, conditions, waits, 0,
                     [&] { return test_some(call, conditions, indices); });
}

ISOMEM_END_CORE
