// Which NIC is nearest to a GPU, by their places in the PCI tree.
#pragma once

#include <algorithm>
#include <cctype>
#include <climits>
#include <cstdlib>
#include <string>
#include <vector>

#include <isomem/support/ip_interfaces.hpp>

namespace isomem::plugin {

// Empty if there is no such file.
inline std::string real_path(const std::string& path) {
  char resolved[PATH_MAX];
  return realpath(path.c_str(), resolved) != nullptr ? resolved : "";
}

// A device's folder under /sys/devices, whose path lists the bridges above it.
struct PciPlace {
  std::string folder;
  int numa_node = -1;

  static PciPlace at(const std::string& link) {
    PciPlace place{real_path(link)};
    if (std::FILE* file = std::fopen((link + "/numa_node").c_str(), "re")) {
      char text[16] = "-1";
      if (std::fgets(text, sizeof text, file) != nullptr) place.numa_node = std::atoi(text);
      std::fclose(file);
    }
    return place;
  }

  // CUDA writes addresses in capitals, and sometimes with a domain of eight digits.
  static PciPlace of(const char* address) {
    if (address == nullptr) return {};
    std::string name = address;
    if (name.find(':') == 8) name.erase(0, 4);
    for (char& letter : name) letter = char(std::tolower(letter));
    return at("/sys/bus/pci/devices/" + name);
  }

  // Bridges in common count most, since traffic below one need not pass through the CPU.
  int closeness(const PciPlace& other) const {
    const std::vector<std::string> mine = support::fields(folder, '/');
    const std::vector<std::string> theirs = support::fields(other.folder, '/');
    int shared = 0;
    for (size_t i = 0; i < std::min(mine.size(), theirs.size()) && mine[i] == theirs[i]; ++i) {
      shared += mine[i].find(':') != std::string::npos ? 1 : 0;
    }
    return 2 * shared + (numa_node >= 0 && numa_node == other.numa_node ? 1 : 0);
  }
};

// The index of the nearest of `nics`. A host's PEs take equally near ones in turn.
inline size_t nearest(const std::vector<PciPlace>& nics, const PciPlace& gpu, int node_rank) {
  int best = -1;
  std::vector<size_t> ties;
  for (size_t i = 0; i < nics.size(); ++i) {
    const int closeness = gpu.closeness(nics[i]);
    if (closeness > best) ties.clear();
    best = std::max(best, closeness);
    if (closeness == best) ties.push_back(i);
  }
  return ties[node_rank % ties.size()];
}

}  // namespace isomem::plugin
