// A test program that runs the scenario named by its first argument. The scripts check its output.
#pragma once

#include <nvshmem.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

#define REQUIRE(condition) ::isomem::faults::require(condition, #condition, __LINE__)

// Defines a scenario. `args` are the arguments that follow its name.
#define SCENARIO(name)                                                                            \
  static void run_##name(const ::isomem::faults::Arguments& args);                                \
  static const bool has_##name = ::isomem::faults::scenarios().emplace(#name, run_##name).second; \
  static void run_##name([[maybe_unused]] const ::isomem::faults::Arguments& args)

namespace isomem::faults {

using Arguments = std::vector<std::string>;

// The PE that is late, dies or misuses the API.
inline constexpr int kFaultyPe = 2;

inline std::map<std::string, void (*)(const Arguments&)>& scenarios() {
  static std::map<std::string, void (*)(const Arguments&)> all;
  return all;
}

inline void require(bool holds, const char* condition, int line) {
  if (holds) return;
  std::fprintf(stderr, "WRONG at line %d: %s\n", line, condition);
  _exit(99);
}

inline void print_line(const std::string& text) {
  std::printf("PE %d: %s\n", nvshmem_my_pe(), text.c_str());
  std::fflush(stdout);
}

inline bool is_faulty_pe() { return nvshmem_my_pe() == kFaultyPe; }

// Initialises the library, and returns zeroed symmetric words.
inline uint64_t* start(size_t words = 64) {
  nvshmem_init();
  auto* memory = static_cast<uint64_t*>(nvshmem_calloc(words, sizeof(uint64_t)));
  REQUIRE(memory != nullptr);
  return memory;
}

// The gate is a file. The script creates it when it has seen the output that it expects.
inline bool is_gate_open() {
  const char* gate = std::getenv("FAULTS_GATE");
  REQUIRE(gate != nullptr);
  return access(gate, F_OK) == 0;
}

inline void await_gate() {
  while (!is_gate_open()) usleep(10000);
}

inline int run_scenario(int argc, char** argv) {
  REQUIRE(argc > 1 && scenarios().count(argv[1]) != 0);
  scenarios()[argv[1]](Arguments(argv + 2, argv + argc));
  return 0;
}

}  // namespace isomem::faults
