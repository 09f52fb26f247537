// check_names NAMES GAPS SOURCE...
// Fails unless each listed name is in the catalogue, all of which the EveryName tests call, or is
// called by hand in a SOURCE (a .cu file, for the device), or is a known gap.
#include <cstdio>
#include <fstream>
#include <set>
#include <string>
#include <string_view>

#include "catalogue/names.hpp"

namespace {

#define ENTRY(form, name, ...) #name,
constexpr const char* kHostNames[] = {HOST_NAMES};
constexpr const char* kDeviceNames[] = {DEVICE_NAMES DEVICE_REDUCTIONS};

using Names = std::set<std::string>;

void add_calls(const char* path, Names& names) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    line = line.substr(0, line.find("//"));
    for (size_t at = line.find("nvshmem"); at < line.size(); at = line.find("nvshmem", at + 1)) {
      const size_t end = line.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_", at);
      if (end < line.size() && line[end] == '(') names.insert(line.substr(at, end - at));
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return std::fputs("usage: check_names NAMES GAPS SOURCE...\n", stderr), 2;
  Names host(std::begin(kHostNames), std::end(kHostNames));
  Names device(std::begin(kDeviceNames), std::end(kDeviceNames));
  for (int i = 3; i < argc; ++i) {
    add_calls(argv[i], std::string_view(argv[i]).ends_with(".cu") ? device : host);
  }
  Names gaps;
  std::ifstream gap_list(argv[2]);
  for (std::string name; gap_list >> name;) gaps.insert(name);

  int listed = 0;
  int faults = 0;
  std::ifstream list(argv[1]);
  for (std::string name, where; list >> name >> where; ++listed) {
    // A call of a host-only function counts even if it is in a .cu file.
    const bool called = where == "host"
                            ? host.contains(name) || device.contains(name)
                            : device.contains(name) && (where == "device" || host.contains(name));
    if (called != gaps.contains(name)) continue;
    std::printf("%s (%s) %s\n", name.c_str(), where.c_str(),
                called ? "has a test, so it is no longer a known gap" : "has no test");
    ++faults;
  }
  std::printf("%d names listed, %zu known gaps, %d faults\n", listed, gaps.size(), faults);
  return listed > 0 && faults == 0 ? 0 : 1;
}
