#include "backing/memory_limits.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <isomem/support/descriptor.hpp>
#include <isomem/support/error.hpp>
#include <string_view>

#include "units.hpp"

namespace isomem::heap {
namespace {

constexpr uint64_t kNoLimit = uint64_t{1} << 62;  // cgroup v1 writes a huge number for none.

// Empty if it cannot be read.
std::string read_file(const std::string& path) {
  const support::Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  char buffer[4096];
  while (file.is_open()) {
    const ssize_t bytes = TEMP_FAILURE_RETRY(read(file.get(), buffer, sizeof buffer));
    if (bytes <= 0) break;
    text.append(buffer, static_cast<size_t>(bytes));
  }
  return text;
}

std::optional<uint64_t> leading_number(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  uint64_t number = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), number);
  return result.ec == std::errc() ? std::optional(number) : std::nullopt;
}

// The number on the line that starts with `key`.
std::optional<uint64_t> keyed_number(const std::string& text, const std::string& key) {
  const size_t at = ("\n" + text).find("\n" + key);
  if (at == std::string::npos) return std::nullopt;
  return leading_number(std::string_view(text).substr(at + key.size()));
}

// The path on the line of /proc/self/cgroup that lists `controller`; v2 lists an empty one.
std::optional<std::string> cgroup_path(const std::string& table, const std::string& controller) {
  for (size_t line = 0, end = 0; line < table.size(); line = end + 1) {
    end = std::min(table.find('\n', line), table.size());
    const size_t list = table.find(':', line) + 1;
    const size_t path = table.find(':', list);
    if (list <= line || path >= end) continue;
    const std::string controllers = table.substr(list, path - list);
    if (("," + controllers + ",").find("," + controller + ",") != std::string::npos) {
      return table.substr(path + 1, end - path - 1);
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

  const std::string boot = read_file(root + "/proc/sys/kernel/random/boot_id");
  limits_.push_back({root + "/proc/meminfo", nullptr, std::hash<std::string>()(boot) | 1});

  const std::string table = read_file(root + "/proc/self/cgroup");
  if (const auto path = cgroup_path(table, "memory")) {
    add_cgroups(root + "/sys/fs/cgroup/memory", *path, kVersion1);
  } else if (const auto unified = cgroup_path(table, "")) {
    add_cgroups(root + "/sys/fs/cgroup", *unified, kVersion2);
  }
}

// A container may see only the end of its path, at the mount itself, so folders may be missing.
void MemoryLimits::add_cgroups(const std::string& mount, std::string path,
                               const CgroupFiles& files) {
  if (path == "/") path.clear();
  while (limits_.size() < Ids().size()) {
    const std::string folder = mount + path;
    struct stat status {};
    if (leading_number(read_file(folder + files.limit)).value_or(kNoLimit) < kNoLimit &&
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
  std::transform(limits_.begin(), limits_.end(), all.begin(),
                 [](const Limit& limit) { return limit.id; });
  return all;
}

void MemoryLimits::share(const std::vector<Ids>& job) {
  for (Limit& limit : limits_) {
    limit.sharers = std::count_if(job.begin(), job.end(), [&](const Ids& theirs) {
      return std::find(theirs.begin(), theirs.end(), limit.id) != theirs.end();
    });
  }
}

std::optional<uint64_t> MemoryLimits::available(const Limit& limit) {
  if (limit.files == nullptr) {
    const auto kibibytes = keyed_number(read_file(limit.path), "MemAvailable:");
    return kibibytes ? std::optional(*kibibytes * 1024) : std::nullopt;
  }
  const auto most = leading_number(read_file(limit.path + limit.files->limit));
  if (!most) return std::nullopt;
  uint64_t used = leading_number(read_file(limit.path + limit.files->usage)).value_or(0);
  const std::string statistics = read_file(limit.path + "/memory.stat");
  for (const char* cache : {"active_file ", "inactive_file "}) {  // The kernel can drop these.
    const std::string key = limit.files->stat_prefix + std::string(cache);
    used -= std::min(used, keyed_number(statistics, key).value_or(0));
  }
  return *most - std::min(*most, used);
}

void MemoryLimits::check_room(uint64_t bytes) const {
  for (const Limit& limit : limits_) {
    const std::optional<uint64_t> free = available(limit);
    if (!free) continue;
    // Page tables, and the program itself, need some too.
    const uint64_t usable = *free - std::min(*free, 16 * kMiB + *free / 64);
    if (bytes <= usable / limit.sharers) continue;
    throw support::Error(
        ISOMEM_ERROR_OUT_OF_MEMORY,
        (limit.files != nullptr ? "the cgroup " + limit.path : "this machine") + " has " +
            bytes_text(usable) + " of memory free, and " + std::to_string(limit.sharers) +
            (limit.sharers == 1 ? " PE needs " : " PEs each need ") + bytes_text(bytes));
  }
}

}  // namespace isomem::heap
