// The one table of settings. It drives parsing, shmem-info and docs/settings.md.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace isomem::runtime {

inline constexpr std::string_view kSettingPrefix = "NVSHMEM_";

struct SettingType {
  enum class Kind { kBoolean, kSize, kInteger, kSeconds, kChoice, kPlugin, kText };
  Kind kind;
  int64_t minimum = 0;  // The range of an integer or a size.
  int64_t maximum = 0;
  const char* choices = "";  // In lower case, with a space between them.
  const char* unit = "";     // What may follow an integer.
  // Space-separated WORD=MEANING pairs. The word * matches any value that does not parse, and an
  // empty meaning selects the default.
  const char* aliases = "";
  bool clamps = false;  // A non-negative integer outside the range is clamped instead of refused.

  constexpr SettingType also(const char* words) const {
    SettingType type = *this;
    type.aliases = words;
    return type;
  }
};

struct Setting {
  enum Trait : unsigned {
    kUpstream = 0,
    kAddition = 1,   // NVIDIA's NVSHMEM does not have it.
    kAgreed = 2,     // All PEs must have the same value.
    kIgnored = 4,    // Accepted, whatever its value.
    kOverloaded = 8  // Other software uses the name too, so a value that does not parse is ignored.
  };
  std::string_view name;  // Without NVSHMEM_. In an ignored setting, a final * matches any suffix.
  SettingType type;
  const char* default_value;  // As a user would type it; null if there is none.
  unsigned traits;
  const char* help;

  bool is(Trait trait) const { return (traits & trait) != 0; }
};

std::span<const Setting> settings_table();

}  // namespace isomem::runtime
