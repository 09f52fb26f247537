/* load LIBRARY: opens it, and prints how many threads the process then has. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char** argv) {
  if (argc != 2 || dlopen(argv[1], RTLD_NOW) == NULL) {
    fprintf(stderr, "%s\n", argc != 2 ? "usage: load LIBRARY" : dlerror());
    return 1;
  }
  FILE* status = fopen("/proc/self/status", "r");
  char line[256];
  int threads = 0;
  while (status != NULL && fgets(line, sizeof line, status) != NULL) {
    if (sscanf(line, "Threads: %d", &threads) == 1) printf("Threads: %d\n", threads);
  }
  return threads == 0;
}
