/* Generates thunks: machine code that calls translate_call with the arguments and a binding. */
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "virtual_gpus.h"

/* Each has a page of its own, which is never written again once it is executable. */
struct thunk {
  _Alignas(16) uint8_t entry[48];
  uint8_t trampoline[48]; /* A hooked function's first instructions, and a jump to the rest. */
  struct binding binding;
  struct thunk* next;
};

static uint8_t* put(uint8_t* to, const void* bytes, size_t count) {
  return (uint8_t*)memcpy(to, bytes, count) + count;
}

static uint8_t* put_address(uint8_t* to, const void* address) {
  return put(to, &address, sizeof address);
}

#if defined(__x86_64__)

enum { kJumpBytes = 5 };

static void write_entry(struct thunk* thunk) {
  uint8_t* to = put(thunk->entry, "\xf3\x0f\x1e\xfa\x49\xbb", 6); /* endbr64; mov $binding, %r11 */
  to = put(put_address(to, &thunk->binding), "\x41\x53\x49\xbb", 4); /* push %r11; mov $.., %r11 */
  put(put_address(to, translate_call), "\x41\xff\xd3\x59\xc3", 5);   /* call *%r11; pop %rcx; ret */
}

static void write_jump(uint8_t* at, const uint8_t* target) {
  const int32_t distance = (int32_t)((intptr_t)target - (intptr_t)(at + kJumpBytes));
  put(put(at, "\xe9", 1), &distance, sizeof distance);
}

/* Returns the length of an instruction that can be moved to another address, or else zero. It knows
 * only the instructions that are usual in a function's prologue. */
static size_t movable_length(const uint8_t* code) {
  if (memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0) return 4; /* endbr64 */
  const size_t rex = (code[0] & 0xf0) == 0x40;
  const uint8_t opcode = code[rex];
  if ((opcode & 0xf8) == 0x50) return rex + 1; /* push */
  if (code[rex + 1] < 0xc0) return 0;          /* An operand is in memory. */
  if (opcode == 0x89 || opcode == 0x8b || opcode == 0x31 || opcode == 0x63) return rex + 2;
  if (opcode == 0x83) return rex + 3; /* Arithmetic with a constant, as on %rsp. */
  return opcode == 0x81 ? rex + 6 : 0;
}

#elif defined(__aarch64__)

enum { kJumpBytes = 4 };

static void write_entry(struct thunk* thunk) {
  /* ldr x6, binding; ldr x16, translate_call; br x16; nop */
  const uint32_t code[] = {0x58000086, 0x580000b0, 0xd61f0200, 0xd503201f};
  put_address(put_address(put(thunk->entry, code, sizeof code), &thunk->binding), translate_call);
}

static void write_jump(uint8_t* at, const uint8_t* target) {
  const uint32_t branch = 0x14000000 | (((uintptr_t)target - (uintptr_t)at) >> 2 & 0x03ffffff);
  put(at, &branch, sizeof branch);
}

static size_t movable_length(const uint8_t* code) {
  uint32_t word = 0;
  memcpy(&word, code, sizeof word);
  const bool is_hint = (word & 0xfffff01f) == 0xd503201f; /* Such as bti and paciasp. */
  const bool is_branch = (word & 0x1c000000) == 0x14000000;
  const bool is_relative = (word & 0x1f000000) == 0x10000000 || (word & 0x3b000000) == 0x18000000;
  return is_hint || !(is_branch || is_relative) ? sizeof word : 0;
}

#else
#error "virtual GPUs need x86-64 or AArch64"
#endif

static struct thunk* map_page(uintptr_t hint) {
  void* page = mmap((void*)hint, sizeof(struct thunk), PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return page == MAP_FAILED ? NULL : page;
}

/* Maps a page within reach of a relative jump from `code`. It tries lower addresses first, so that
 * the page does not block the growth of the program's brk heap. */
static struct thunk* map_page_near(const uint8_t* code) {
  const intptr_t reach = kJumpBytes == 5 ? INT32_MAX - (1 << 20) : 127 << 20;
  const intptr_t step = 1 << 16;
  const intptr_t from = (intptr_t)code & -step;
  for (intptr_t sign = -1; sign <= 1; sign += 2) {
    for (intptr_t gap = step; gap < reach && from + sign * gap > step; gap += step) {
      struct thunk* page = map_page(from + sign * gap);
      if (page == NULL) return NULL;
      if ((intptr_t)page > from - reach && (intptr_t)page < from + reach) return page;
      munmap(page, sizeof *page);
    }
  }
  errno = ENOMEM;
  return NULL;
}

static const char* make_executable(struct thunk* thunk) {
  write_entry(thunk);
  __builtin___clear_cache((char*)thunk, (char*)(thunk + 1));
  return mprotect(thunk, sizeof *thunk, PROT_READ | PROT_EXEC) == 0 ? NULL : strerror(errno);
}

/* A program may look a function up before each call, so equal bindings share a thunk. */
const char* make_thunk(struct binding binding, void** entry) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  static struct thunk* made;
  const char* failure = NULL;
  pthread_mutex_lock(&mutex);
  struct thunk* thunk = made;
  while (thunk != NULL &&
         (thunk->binding.call != binding.call || thunk->binding.original != binding.original ||
          thunk->binding.requester != binding.requester)) {
    thunk = thunk->next;
  }
  if (thunk == NULL) {
    thunk = map_page(0);
    if (thunk != NULL) *thunk = (struct thunk){.binding = binding, .next = made};
    failure = thunk != NULL ? make_executable(thunk) : strerror(errno);
    if (failure == NULL) made = thunk;
  }
  pthread_mutex_unlock(&mutex);
  if (failure == NULL) *entry = thunk->entry;
  return failure;
}

const char* hook_function(struct binding binding) {
  uint8_t* code = (uint8_t*)binding.original;
  size_t moved = 0;
  while (moved < kJumpBytes) {
    const size_t length = movable_length(code + moved);
    if (length == 0) return "it begins with an instruction that cannot be moved";
    moved += length;
  }
  struct thunk* thunk = map_page_near(code);
  if (thunk == NULL) return strerror(errno);
  write_jump(put(thunk->trampoline, code, moved), code + moved);
  thunk->binding = binding;
  thunk->binding.original = (any_function*)thunk->trampoline;
  const char* failure = make_executable(thunk);
  if (failure != NULL) return failure;

  uint8_t* page = code - (uintptr_t)code % (uintptr_t)sysconf(_SC_PAGESIZE);
  const size_t bytes = code + kJumpBytes - page;
  /* Other threads may be running other functions of this page. */
  if (mprotect(page, bytes, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) return strerror(errno);
  write_jump(code, thunk->entry);
  __builtin___clear_cache((char*)code, (char*)code + kJumpBytes);
  return mprotect(page, bytes, PROT_READ | PROT_EXEC) == 0 ? NULL : strerror(errno);
}
