/* The library's exports, which intercept the calls that go through the dynamic linker or dlsym. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "virtual_gpus.h"

#define EXPORTED __attribute__((visibility("default")))

enum { kNotInitialized = 3 }; /* In the runtime and the driver; NVML's 3 is "not supported". */

typedef void* dlsym_function(void*, const char*);

static dlsym_function* libc_dlsym(void) {
  static dlsym_function* _Atomic found;
  /* The oldest symbol versions on x86-64 and AArch64, which every later glibc also has. */
  if (found == NULL) found = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
  if (found == NULL) found = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.17");
  return found;
}

/* The asm prevents a tail call, so that RTLD_NEXT means "after this library". */
void* next_dlsym(void* handle, const char* name) {
  void* symbol = libc_dlsym()(handle, name);
  __asm__ volatile("");
  return symbol;
}

const void* base_of(const void* address) {
  Dl_info object;
  return dladdr(address, &object) != 0 ? object.dli_fbase : NULL;
}

static bool is_ours(const void* function) { return base_of(function) == base_of(is_ours); }

/* The handle is never closed, so that the function pointers that are cached stay valid. */
static void* find_from(const char* file, const char* name) {
  void* handle = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
  void* function = handle != NULL ? next_dlsym(handle, name) : NULL;
  return function != NULL && !is_ours(function) ? function : NULL;
}

static void* find_from_object_at(const void* address, const char* name) {
  Dl_info object;
  return dladdr(address, &object) != 0 ? find_from(object.dli_fname, name) : NULL;
}

static struct binding bind_to(const struct call* call, void* function, const void* requester) {
  const bool cuda_13 = is_runtime_call(call) && find_from_object_at(function, CUDA_13_MARK) != NULL;
  return (struct binding){call, function, requester, cuda_13};
}

/* The caller's own dependencies come first: a process may hold the runtimes of two major versions,
 * and Python loads modules outside the global scope. */
static void* find_original(const char* name, const void* caller) {
  static const char* const kLibraries[] = {"libcuda.so.1", "libcudart.so.13", "libcudart.so.12",
                                           "libnvidia-ml.so.1", NULL};
  void* function = find_from_object_at(caller, name);
  if (function == NULL) function = next_dlsym(RTLD_NEXT, name);
  for (const char* const* file = kLibraries; function == NULL && *file != NULL; ++file) {
    function = find_from(*file, name);
  }
  return function;
}

struct call_site {
  const void* caller;
  struct binding binding;
  struct call_site* next;
};

static const struct binding* binding_at(struct call_site* _Atomic* sites, const char* name,
                                        const void* caller) {
  for (const struct call_site* site = *sites; site != NULL; site = site->next) {
    if (site->caller == caller) return &site->binding;
  }
  void* function = find_original(name, caller);
  struct call_site* site = function != NULL ? malloc(sizeof *site) : NULL;
  if (site == NULL) return NULL;
  *site = (struct call_site){caller, bind_to(call_named(name), function, NULL), *sites};
  while (!atomic_compare_exchange_weak(sites, &site->next, site)) continue;
  return &site->binding;
}

#define CALL(symbol, ...)                                                                     \
  EXPORTED int symbol(uintptr_t a0, uintptr_t a1, uintptr_t a2, uintptr_t a3, uintptr_t a4,   \
                      uintptr_t a5) {                                                         \
    static struct call_site* _Atomic sites;                                                   \
    const struct binding* binding = binding_at(&sites, #symbol, __builtin_return_address(0)); \
    return binding ? translate_call(a0, a1, a2, a3, a4, a5, binding) : kNotInitialized;       \
  }
#include "call_list.inc"
#undef CALL

__attribute__((noinline)) static void* look_up(void* handle, const char* name, const void* caller) {
  hook_static_runtimes(); /* dlsym is the first sign that a new library is in use. */
  const struct call* call = call_named(name);
  if (name[0] == 'c' && name[1] == 'u') note_lookup(name, base_of(caller));
  void* function = next_dlsym(handle, name);
  if (call == NULL || function == NULL || is_ours(function)) return function;
  const char* failure = make_thunk(bind_to(call, function, base_of(caller)), &function);
  if (failure != NULL)
    fprintf(stderr, "shmem-run: %s sees only the real GPUs: %s\n", name, failure);
  dlerror(); /* The program must not see the failures of our own look-ups. */
  return function;
}

/* RTLD_NEXT and RTLD_DEFAULT search relative to dlsym's caller, so they need a tail call, for which
 * this file is always optimised. They find the exports above, and need no thunk. */
EXPORTED void* dlsym(void* restrict handle, const char* restrict name) {
  if (handle == RTLD_NEXT || handle == RTLD_DEFAULT) return libc_dlsym()(handle, name);
  return look_up(handle, name, __builtin_return_address(0));
}
