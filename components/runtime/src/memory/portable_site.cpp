// Each process loads a module at another address, so a site is a hash of the module's name and an
// offset in it. For a script, it is a hash of the file's name and a line.
#include "memory/portable_site.hpp"

#include <execinfo.h>
#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <functional>
#include <isomem/support/escape.hpp>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>

#include "memory/call_site.hpp"
#include "memory/modules.hpp"

namespace isomem::runtime {
namespace {

constexpr int kOffsetBits = 40;

struct KnownSites {
  std::mutex mutex;
  std::map<void*, std::optional<uint64_t>> frames;
  std::map<uint64_t, std::string> scripts;  // By hash: those from which this PE has made a call.
};

// It is never destroyed, since programs call the library from their own static destructors.
KnownSites& known_sites() {
  static auto& sites = *new KnownSites;
  return sites;
}

std::atomic<const char* (*)()> call_site_finder{[]() -> const char* { return nullptr; }};

uint64_t hash_of_file(std::string_view name) {
  return std::hash<std::string_view>()(name) << kOffsetBits;
}

// The program's name counts too, since the PEs may run different programs.
uint64_t hash_of_module(const dl_phdr_info& module) { return hash_of_file(path_of(module)); }

// `text` is such as "main at train.py:12". The function is left out, because the PE that reports
// may never have run it.
uint64_t site_in_script(std::string_view text) {
  constexpr std::string_view kAt = " at ";
  if (const size_t at = text.find(kAt); at != text.npos) text.remove_prefix(at + kAt.size());
  const std::string_view file = text.substr(0, text.rfind(':'));
  uint32_t line = 0;
  text.remove_prefix(std::min(file.size() + 1, text.size()));
  std::from_chars(text.data(), text.data() + text.size(), line);
  const std::lock_guard lock(known_sites().mutex);
  return known_sites().scripts.try_emplace(hash_of_file(file), file).first->first | line;
}

// Nothing if the code is Isomem's own.
std::optional<uint64_t> site_at(uintptr_t code) {
  std::optional<uint64_t> site = 0;
  find_module([&](const dl_phdr_info& module) {
    if (!holds_code(module, code)) return false;
    if (last_part_of(module.dlpi_name).starts_with("libisomem")) {
      site.reset();
    } else {
      site = hash_of_module(module) | (code - module.dlpi_addr);
    }
    return true;
  });
  return site;
}

}  // namespace

void set_call_site_finder(const char* (*find)()) { call_site_finder = find; }

uint64_t find_portable_site() {
  if (const char* const text = call_site_finder.load()()) return site_in_script(text);
  constexpr int kMaxFrames = 32;
  void* frames[kMaxFrames];
  const int count = backtrace(frames, kMaxFrames);
  const std::lock_guard lock(known_sites().mutex);
  for (void* frame : std::span(frames, count)) {
    const auto [entry, is_new] = known_sites().frames.try_emplace(frame);
    if (is_new) entry->second = site_at(reinterpret_cast<uintptr_t>(frame));
    if (entry->second) return *entry->second;
  }
  return 0;
}

std::string describe_portable_site(uint64_t site) {
  const uint64_t offset = site % (uint64_t{1} << kOffsetBits);
  {
    const std::lock_guard lock(known_sites().mutex);
    const auto script = known_sites().scripts.find(site - offset);
    if (script != known_sites().scripts.end()) {
      const std::string file = support::for_terminal(script->second);
      return offset != 0 ? fmt::format("at {}:{}", file, offset) : "in " + file;
    }
  }
  isomem_call_site local{};
  find_module([&](const dl_phdr_info& module) {
    if (site == 0 || hash_of_module(module) != site - offset) return false;
    local.return_addresses[0] = module.dlpi_addr + offset;
    return true;
  });
  return CallSite(&local).describe();
}

}  // namespace isomem::runtime
