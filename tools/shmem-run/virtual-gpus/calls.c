/* Finds a translated function by its name. */
#include <string.h>

#include "virtual_gpus.h"

#define ARG(index) (1U << (index))
#define LOCATION(argument) \
  { argument, 8, 0, false }
#define ACCESS_LIST(argument) \
  { argument, 12, 0, true }
#define ALLOCATION_PROPERTIES(argument) \
  { argument, 32, 8, false }
#define POOL_PROPERTIES(argument) \
  { argument, 88, 8, false }

static const struct call kCalls[] = {
#define CALL(symbol, ...) {.name = #symbol, __VA_ARGS__},
#include "call_list.inc"
#undef CALL
    {.name = NULL}};

const struct call* call_named(const char* symbol) {
  if (strncmp(symbol, "cu", 2) != 0 && strncmp(symbol, "nvml", 4) != 0) return NULL;
  for (const struct call* call = kCalls; call->name != NULL; ++call) {
    if (strcmp(call->name, symbol) == 0) return call;
  }
  return NULL;
}

const struct call* call_for_version(const char* plain_name, int version) {
  const size_t length = strlen(plain_name);
  const struct call* newest = NULL;
  for (const struct call* call = kCalls; call->name != NULL; ++call) {
    if (strcspn(call->name, "_") == length && strncmp(call->name, plain_name, length) == 0 &&
        call->since <= version && (newest == NULL || call->since > newest->since)) {
      newest = call;
    }
  }
  return newest;
}

bool is_runtime_call(const struct call* call) { return strncmp(call->name, "cuda", 4) == 0; }
bool is_nvml_call(const struct call* call) { return call->name[0] == 'n'; }
