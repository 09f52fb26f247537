// Atomics on a peer's word, by the job's one route for them.
#pragma once

#include <isomem/core/narrow_float.hpp>
#include <isomem/core/route.hpp>

ISOMEM_BEGIN_CORE

template <int kOperation, bool kFetch, class Word>
ISOMEM_FN Word atomic(Call call, const void* dest, Word operand, Word compare, int pe) {
  const Symmetric word{dest, sizeof(Word), ISOMEM_ARGUMENT_DEST};
  if (is_in_window(call.state, word, pe, sizeof(Word), true)) {
    return modify<kOperation, kFetch>(window_copy<Word>(call.state, dest, pe), operand, compare);
  }
  if (char* target = locate_slowly(call, word, pe, sizeof(Word), true)) {
    return modify<kOperation, kFetch>(reinterpret_cast<Word*>(target), operand, compare);
  }
  const uint8_t flags = kFetch ? ISOMEM_REQUEST_BLOCKING : 0;
  return static_cast<Word>(submit(
      call, word_request(ISOMEM_REQUEST_ATOMIC, flags, pe, word, operand, kOperation, compare)));
}

ISOMEM_END_CORE
