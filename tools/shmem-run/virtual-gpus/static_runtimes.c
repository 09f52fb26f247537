/* Finds statically linked CUDA runtimes by their files' symbol tables, and hooks their functions in
 * memory, since calls to them never pass through the dynamic linker. */
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "virtual_gpus.h"

struct file {
  const char* bytes;
  size_t size;
};

struct symbols {
  const Elf64_Sym *first, *end;
  const char* names;
  size_t name_bytes;
};

/* The loader's lock, which dl_iterate_phdr holds, guards all of these. */
static const void** seen;
static size_t seen_count;
static unsigned long long unloads;
static bool program_hooked;

static const void* part_of(struct file file, uint64_t offset, uint64_t bytes) {
  return offset <= file.size && bytes <= file.size - offset ? file.bytes + offset : NULL;
}

/* Returns no symbols for a stripped file, or one that has been replaced since it was loaded. */
static struct symbols symbols_of(struct file file, const struct dl_phdr_info* object) {
  const struct symbols none = {0};
  const Elf64_Ehdr* header = part_of(file, 0, sizeof *header);
  if (header == NULL) return none;
  const size_t segment_bytes = object->dlpi_phnum * sizeof(Elf64_Phdr);
  const void* segments = part_of(file, header->e_phoff, segment_bytes);
  const Elf64_Shdr* sections = part_of(file, header->e_shoff, header->e_shnum * sizeof *sections);
  if (!segments || !sections || memcmp(segments, object->dlpi_phdr, segment_bytes) != 0)
    return none;

  for (const Elf64_Shdr* table = sections; table != sections + header->e_shnum; ++table) {
    if (table->sh_type != SHT_SYMTAB || table->sh_link >= header->e_shnum) continue;
    const Elf64_Shdr* strings = &sections[table->sh_link];
    const Elf64_Sym* first = part_of(file, table->sh_offset, table->sh_size);
    const char* names = part_of(file, strings->sh_offset, strings->sh_size);
    if (first == NULL || names == NULL) break;
    const size_t count = table->sh_size / sizeof *first;
    return (struct symbols){first, first + count, names, strings->sh_size};
  }
  return none;
}

/* Returns the symbol's name if it is a function that the file defines and does not export. */
static const char* private_function(const struct symbols* symbols, const Elf64_Sym* symbol) {
  const bool is_private = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL ||
                          ELF64_ST_VISIBILITY(symbol->st_other) == STV_HIDDEN;
  return is_private && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
                 symbol->st_shndx != SHN_UNDEF && symbol->st_name < symbols->name_bytes
             ? symbols->names + symbol->st_name
             : NULL;
}

static bool defines(const struct symbols* symbols, const char* wanted) {
  for (const Elf64_Sym* symbol = symbols->first; symbol != symbols->end; ++symbol) {
    const char* name = private_function(symbols, symbol);
    if (name != NULL && strcmp(name, wanted) == 0) return true;
  }
  return false;
}

static bool hook_runtime(const struct symbols* symbols, const struct dl_phdr_info* object,
                         struct file file, const char* path) {
  if (!defines(symbols, "cudaSetDevice")) return false;
  const bool cuda_13 = defines(symbols, CUDA_13_MARK);
  const Elf64_Shdr* sections = part_of(file, ((const Elf64_Ehdr*)file.bytes)->e_shoff, 0);
  for (const Elf64_Sym* symbol = symbols->first; symbol != symbols->end; ++symbol) {
    const char* name = private_function(symbols, symbol);
    const struct call* call = name != NULL ? call_named(name) : NULL;
    if (call == NULL || !is_runtime_call(call)) continue;
    const Elf64_Shdr* text = &sections[symbol->st_shndx];
    const void* as_linked = part_of(file, text->sh_offset + symbol->st_value - text->sh_addr, 4);
    void* code = (void*)(object->dlpi_addr + symbol->st_value);
    if (as_linked == NULL || memcmp(as_linked, code, 4) != 0) continue; /* It is already hooked. */
    const char* failure =
        hook_function((struct binding){.call = call, .original = code, .cuda_13 = cuda_13});
    if (failure != NULL) {
      fprintf(stderr, "shmem-run: %s in %s sees only the real GPUs: %s\n", name, path, failure);
    }
  }
  return true;
}

/* After a dlclose, another object may have the same address. */
static bool is_new(const struct dl_phdr_info* object) {
  if (unloads != object->dlpi_subs) seen_count = 0;
  unloads = object->dlpi_subs;
  for (size_t i = 0; i < seen_count; ++i) {
    if (seen[i] == object->dlpi_phdr) return false;
  }
  const void** longer = realloc(seen, (seen_count + 1) * sizeof *seen);
  if (longer == NULL) abort();
  seen = longer;
  seen[seen_count++] = object->dlpi_phdr;
  return true;
}

static int visit(struct dl_phdr_info* object, size_t size, void* loads_before) {
  (void)size;
  static unsigned long long loads;
  const bool is_program = object->dlpi_name[0] == '\0';
  if (is_program) *(unsigned long long*)loads_before = loads, loads = object->dlpi_adds;
  if (*(unsigned long long*)loads_before == object->dlpi_adds) return 1;
  if (!is_new(object)) return 0;

  const char* path = is_program ? "/proc/self/exe" : object->dlpi_name;
  const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return 0;
  struct stat status;
  void* bytes = fstat(descriptor, &status) == 0
                    ? mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0)
                    : MAP_FAILED;
  close(descriptor);
  if (bytes == MAP_FAILED) return 0;
  const struct file file = {bytes, status.st_size};
  const struct symbols symbols = symbols_of(file, object);
  if (hook_runtime(&symbols, object, file, path) && is_program) program_hooked = true;
  munmap(bytes, file.size);
  return 0;
}

__attribute__((constructor)) void hook_static_runtimes(void) {
  unsigned long long loads_before = 0;
  dl_iterate_phdr(visit, &loads_before);
}

bool program_was_hooked(void) { return program_hooked; }
