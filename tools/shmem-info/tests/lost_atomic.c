/* Preloaded into the self-test, which must notice that this add does nothing. */
#include <stdint.h>

__attribute__((visibility("default"))) uint64_t nvshmem_uint64_atomic_fetch_add(uint64_t* dest,
                                                                                uint64_t value,
                                                                                int pe) {
  (void)dest;
  (void)value;
  (void)pe;
  return 0;
}
