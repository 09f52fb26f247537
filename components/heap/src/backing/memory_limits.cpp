#include "backing/memory_limits.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <isomem/support/fail.hpp>
#include <isomem/support/host_name.hpp>
#include <isomem/support/text.hpp>

#include "units.hpp"

namespace isomem::heap {
namespace {

constexpr uint64_t kNoLimit = uint64_t{1} << 62;  // cgroup v1 writes a huge number for none.

std::optional<uint64_t> read_number(const std::string& path) {
  uint64_t number = 0;
  return std::ifstream(path) >> number ? std::optional(number) : std::nullopt;
}

// Reads the number that follows the word `key` in a file such as /proc/meminfo.
std::optional<uint64_t> read_field(const std::string& path, const std::string& key) {
  std::ifstream file(path);
  uint64_t number = 0;
  for (std::string word; file >> word;) {
    if (word == key && file >> number) return number;
  }
  return std::nullopt;
}

// Finds this process's cgroup for `controller` in /proc/self/cgroup, whose lines have the form
// ID:CONTROLLERS:PATH. Version 2 has an empty list of controllers.
std::optional<std::string> cgroup_path(const std::string& root, const std::string& controller) {
  std::ifstream table(root + "/proc/self/cgroup");
  for (std::string line; std::getline(table, line);) {
    const std::vector<std::string> fields = support::fields(line, ':');
    if (fields.size() < 3) continue;
    if (fields[1] == controller ||
        std::ranges::count(support::split(fields[1], ','), controller) != 0) {
      return line.substr(fields[0].size() + fields[1].size() + 2);  // A path may contain colons.
    }
  }
  return std::nullopt;
}

}  // namespace

struct MemoryLimits::CgroupFiles {
  const char* limit;
  const char* usage;
  const char* stat_prefix;
};

MemoryLimits::MemoryLimits(const std::string& root) {
  static constexpr CgroupFiles kVersion1{"/memory.limit_in_bytes", "/memory.usage_in_bytes",
                                         "total_"};
  static constexpr CgroupFiles kVersion2{"/memory.max", "/memory.current", ""};

  const uint64_t machine = std::hash<std::string>()(support::machine_name(root));
  limits_.push_back({root + "/proc/meminfo", nullptr, machine | 1});

  if (const auto path = cgroup_path(root, "memory")) {
    add_cgroups(root + "/sys/fs/cgroup/memory", *path, kVersion1);
  } else if (const auto unified = cgroup_path(root, "")) {
    add_cgroups(root + "/sys/fs/cgroup", *unified, kVersion2);
  }
}

// Walks from the cgroup up to the root. Some folders may be missing, because a container may have
// its own cgroup mounted as the root.
void MemoryLimits::add_cgroups(const std::string& mount, std::string path,
                               const CgroupFiles& files) {
  if (path == "/") path.clear();
  while (limits_.size() < Ids().size()) {
    const std::string folder = mount + path;
    struct stat status {};
    if (read_number(folder + files.limit).value_or(kNoLimit) < kNoLimit &&
        stat(folder.c_str(), &status) == 0) {
      limits_.push_back({folder, &files, limits_.front().id + 2 * status.st_ino});
    }
    const size_t slash = path.rfind('/');
    if (slash == std::string::npos) break;
    path.resize(slash);
  }
}

MemoryLimits::Ids MemoryLimits::ids() const {
  Ids all{};
  std::ranges::transform(limits_, all.begin(), &Limit::id);
  return all;
}

void MemoryLimits::share(const std::vector<Ids>& job) {
  for (Limit& limit : limits_) {
    limit.sharers = std::ranges::count_if(
        job, [&](const Ids& theirs) { return std::ranges::count(theirs, limit.id) != 0; });
  }
}

std::optional<uint64_t> MemoryLimits::available(const Limit& limit) {
  if (limit.files == nullptr) {
    const auto kibibytes = read_field(limit.path, "MemAvailable:");
    return kibibytes ? std::optional(*kibibytes * 1024) : std::nullopt;
  }
  const auto most = read_number(limit.path + limit.files->limit);
  if (!most) return std::nullopt;
  uint64_t used = read_number(limit.path + limit.files->usage).value_or(0);
  for (const char* cache : {"active_file", "inactive_file"}) {  // Reclaimable page cache.
    const std::string key = limit.files->stat_prefix + std::string(cache);
    used -= std::min(used, read_field(limit.path + "/memory.stat", key).value_or(0));
  }
  return *most - std::min(*most, used);
}

void MemoryLimits::require_free_memory(uint64_t bytes) const {
  for (const Limit& limit : limits_) {
    const std::optional<uint64_t> free = available(limit);
    if (!free) continue;
    // Leaves some memory for page tables and for the program itself.
    const uint64_t usable = *free - std::min(*free, 16 * kMiB + *free / 64);
    if (bytes <= usable / limit.sharers) continue;
    support::fail(
        ISOMEM_ERROR_OUT_OF_MEMORY, "{} has {} bytes of memory free, and {} {} {} bytes",
        limit.files != nullptr ? fmt::format("the cgroup {}", limit.path) : "this machine", usable,
        limit.sharers, limit.sharers == 1 ? "PE needs" : "PEs each need", bytes);
  }
}

}  // namespace isomem::heap
