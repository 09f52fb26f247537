// The CPU's reducer: one thread, and a vectorised function that combines whole arrays.
#pragma once

#include <isomem/core/reducer.hpp>
#include <memory>

ISOMEM_BEGIN_CORE

struct ArrayReducer {
  static constexpr bool kReduces = true;
  // Small enough to stay in the first-level cache from one input to the next.
  static constexpr size_t kChunkBytes = 8192;

  // out[i] = op(a[i], b[i]) for `count` elements. `out` is `a`, `b` or apart from both.
  void (*combine)(const void* op, void* out, const void* a, const void* b, size_t count);
  const void* op;
  size_t bytes_each;

  size_t element_bytes() const { return bytes_each; }

  uint64_t combine_words(uint64_t a, uint64_t b, uint32_t bytes) const {
    combine(op, &a, &a, &b, bytes / bytes_each);
    return a;
  }

  template <class Inputs, class Outputs>
  void fold(Lanes, Inputs inputs, Outputs outputs, size_t bytes) const {
    // Partial results stay out of the first output, which may be an input still to come.
    alignas(64) char usual[kChunkBytes];
    const bool fits = bytes_each <= kChunkBytes;
    const std::unique_ptr<char[]> large(fits ? nullptr : new char[bytes_each]);
    char* const partial = fits ? usual : large.get();
    const size_t chunk = fits ? kChunkBytes / bytes_each * bytes_each : bytes_each;
    for (size_t at = 0; at < bytes; at += chunk) {
      const size_t length = smaller(chunk, bytes - at);
      const char* total = inputs[0] + at;
      for (int index = 1; index < inputs.count; ++index) {
        char* out = index + 1 < inputs.count ? partial : outputs[0] + at;
        combine(op, out, total, inputs[index] + at, length / bytes_each);
        total = out;
      }
      for (int index = 0; index < outputs.count; ++index) {
        if (outputs[index] + at != total) copy_object(outputs[index] + at, total, length);
      }
    }
  }
};

ISOMEM_END_CORE
