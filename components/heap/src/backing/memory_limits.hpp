// Finds how much system memory is available. Linux lets a process commit more than that and then
// kills it, so the heap must check first.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace isomem::heap {

// Tracks the machine's memory, and each enclosing cgroup (v1 or v2) that has a memory limit.
class MemoryLimits {
 public:
  // One id for each limit. Processes that count against the same limit get the same id. Unused
  // entries are zero.
  using Ids = std::array<uint64_t, 8>;

  // `root` is the folder that holds proc/ and sys/.
  explicit MemoryLimits(const std::string& root = "");

  Ids ids() const;
  // Counts the PEs that share each limit, given the ids of all PEs including this one.
  void share(const std::vector<Ids>& job);

  // Throws OUT_OF_MEMORY unless every PE can allocate `bytes` more.
  void require_free_memory(uint64_t bytes) const;

 private:
  struct CgroupFiles;
  struct Limit {
    std::string path;          // Of meminfo, or of a cgroup's folder.
    const CgroupFiles* files;  // Null for the machine.
    uint64_t id;
    uint64_t sharers = 1;
  };

  void add_cgroups(const std::string& mount, std::string path, const CgroupFiles& files);
  static std::optional<uint64_t> available(const Limit& limit);

  std::vector<Limit> limits_;
};

}  // namespace isomem::heap
