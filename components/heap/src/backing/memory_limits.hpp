// How much system memory can really be had. Linux lets a process commit more than that, and then
// kills it, so the heap must ask first.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace isomem::heap {

// The machine's memory, and each cgroup (v1 or v2) above this process that has a limit.
class MemoryLimits {
 public:
  // Equal in two processes where they count against the same limit. Unused entries are zero.
  using Ids = std::array<uint64_t, 8>;

  // `root` is the folder that holds proc/ and sys/.
  explicit MemoryLimits(const std::string& root = "");

  Ids ids() const;
  // Learns how many PEs share each limit, from the ids of all, this one among them.
  void share(const std::vector<Ids>& job);

  // Throws OUT_OF_MEMORY unless every PE can take `bytes` more.
  void check_room(uint64_t bytes) const;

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
