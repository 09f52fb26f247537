#include <map>

#include "report.hpp"

namespace isomem::info {
namespace {

constexpr const char* kIntroduction = R"(# Settings

<!-- Made by `shmem-info --markdown` from components/runtime/src/settings_table.cpp. -->

Settings are environment variables. They are read at init, so a program may call `setenv` just
before it. `shmem-info` shows how the current environment is understood.

## Values

| type | what it takes |
|---|---|
| size | Bytes, or a number with K, M, G or T, all powers of 1024. `1G`, `1g`, `1GB`, `1GiB`, `1 GiB`, `1024m` and `1073741824` are equal. Fractions such as `1.5G` and `.5m` round up to a byte. |
| boolean | `1` or `0`, `true` or `false`, `yes` or `no`, `on` or `off` |
| seconds | A number, which may have a fraction: `60`, `0.5`, `30s` |
| name, or a list of words | Any letter case. A path or a file name keeps its case. |

Spaces around a value and a trailing carriage return are ignored, and a blank value counts as
unset. A value that is negative, not a number, too large or ambiguous (`1,5G`) fails init with a
message that names the variable. A variable whose name is close to a setting's draws a warning,
"did you mean".

## Settings in use

*Addition* marks a setting that NVIDIA's NVSHMEM does not have. *Same on all PEs* marks one that
init compares between PEs. Sizes are shown in bytes.

| variable | type | default | effect |
|---|---|---|---|
)";

constexpr const char* kIgnoredIntroduction = R"(
## Settings that are accepted and ignored

These belong to NVIDIA's NVSHMEM and may have any value. `NVSHMEM_DEBUG=INFO` lists those that are
set.

| variables | why |
|---|---|
)";

std::string table_cell(const std::string& text) {
  std::string cell;
  for (const char character : text) {
    if (character == '|' || character == '<' || character == '*') cell += '\\';
    cell += character;
  }
  return cell;
}

}  // namespace

void print_markdown(std::ostream& out, const Settings& settings) {
  std::map<std::string, std::string> ignored_by_reason;
  out << kIntroduction;
  for (const Setting& setting : settings.known) {
    if (setting.is_ignored) {
      std::string& names = ignored_by_reason[setting.help];
      names += (names.empty() ? "`" : ", `") + setting.name + "`";
      continue;
    }
    out << "| `" << setting.name << "` | " << setting.type << " | "
        << setting.default_value.value_or("unset") << " | " << table_cell(setting.help)
        << (setting.is_addition ? " *Addition.*" : "")
        << (setting.must_agree ? " *Same on all PEs.*" : "") << " |\n";
  }
  out << kIgnoredIntroduction;
  for (const auto& [reason, names] : ignored_by_reason) {
    out << "| " << names << " | " << table_cell(reason) << " |\n";
  }
}

}  // namespace isomem::info
