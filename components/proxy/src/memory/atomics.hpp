// Atomics and whole-word accesses whose width is known only at run time.
#pragma once

#include <isomem/abi/request.h>

#include "common.hpp"

namespace isomem::proxy {

struct Atomic {
  uint8_t operation;  // ISOMEM_ATOMIC_*
  uint8_t width;
  uint64_t operand;
  uint64_t compare;

  static Atomic of(const isomem_request& request) {
    return {request.atomic, request.width, request.operand, request.extent};
  }
  bool is_valid_at(uint64_t address) const {
    return is_word(address, width) && operation <= ISOMEM_ATOMIC_FLOAT_ADD &&
           (operation != ISOMEM_ATOMIC_FLOAT_ADD || width > 1);
  }
  // The value that this atomic leaves in a word that held `old`.
  uint64_t applied_to(uint64_t old) const;
};

// Applies it atomically, and returns the old value.
uint64_t apply_on_cpu(char* word, const Atomic& atomic);

// The load has acquire order, and the store of each element has release order.
uint64_t load_word(const char* from, unsigned width);
void store_words(char* to, const char* from, uint64_t bytes, unsigned width);

}  // namespace isomem::proxy
