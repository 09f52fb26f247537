// The descriptors and heap memory that this process holds, according to /proc. It detects leaks.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <ostream>
#include <string>

namespace isomem::heap {

struct Footprint {
  int descriptors = 0;
  int heap_mappings = 0;
  uint64_t heap_bytes = 0;  // Committed in its open heap files.

  static Footprint now() {
    Footprint found;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
      ++found.descriptors;
      std::error_code closed;
      struct stat status {};
      if (is_heap(std::filesystem::read_symlink(entry, closed)) &&
          stat(entry.path().c_str(), &status) == 0) {
        found.heap_bytes += status.st_blocks * 512;
      }
    }
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) found.heap_mappings += is_heap(line) ? 1 : 0;
    return found;
  }

  bool operator==(const Footprint&) const = default;
  friend std::ostream& operator<<(std::ostream& out, const Footprint& footprint) {
    return out << footprint.descriptors << " descriptors, " << footprint.heap_mappings
               << " mappings, " << footprint.heap_bytes << " bytes";
  }

 private:
  static bool is_heap(const std::string& name) {
    return name.find("memfd:isomem-heap") != std::string::npos;
  }
};

}  // namespace isomem::heap
