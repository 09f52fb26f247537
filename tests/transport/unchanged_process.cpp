// unchanged_process LIBRARY: init loads that library, and still leaves the process as it was.
#include <dlfcn.h>
#include <nvshmem_host.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

namespace {

void require(bool holds, const char* otherwise) {
  if (holds) return;
  std::fprintf(stderr, "%s\n", otherwise);
  _exit(1);
}

std::vector<void (*)(int)> signal_handlers() {
  std::vector<void (*)(int)> handlers;
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

// UCX's hooks overwrite the first instructions of these functions.
std::string code_of_memory_functions() {
  std::string code;
  for (const char* name : {"mmap", "munmap", "mremap", "madvise", "shmat", "shmdt", "brk"}) {
    code.append(static_cast<const char*>(dlsym(RTLD_DEFAULT, name)), 16);
  }
  return code;
}

}  // namespace

int main(int argc, char** argv) {
  require(argc == 2, "usage: unchanged_process LIBRARY");
  const auto handlers = signal_handlers();
  const std::string code = code_of_memory_functions();
  nvshmem_init();
  nvshmem_free(nvshmem_malloc(8));  // Without a CUDA context, init ends only in a collective call.
  require(dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD) != nullptr, "the library was not loaded");

  const size_t page = getpagesize();
  auto* from =
      static_cast<char*>(mmap(nullptr, 2 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  const bool moved =
      mremap(from, page, page, MREMAP_MAYMOVE | MREMAP_FIXED, from + page) == from + page;
  require(moved && code_of_memory_functions() == code, "the memory functions are hooked");
  require(signal_handlers() == handlers, "a signal handler has changed");
  require(std::getenv("UCX_MEM_EVENTS") == nullptr, "the environment has changed");
  nvshmem_finalize();
}
