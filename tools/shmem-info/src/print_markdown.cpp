// Writes docs/settings.md from the runtime's table of settings.
#include <fmt/core.h>
#include <map>

#include "report.hpp"

namespace isomem::info {
namespace {

constexpr const char* kIntroduction = R"(# Settings

<!-- Made by `shmem-info --markdown` from components/runtime/src/settings/table.cpp. -->

Settings are environment variables, or lines of a configuration file. They are read at init, so a
program may call `setenv` just before it. `shmem-info` shows each value and where it came from.

## Configuration files

Three files are read, in this order: `/etc/nvshmem.conf`, `$HOME/.nvshmem.conf`, and the one that
`NVSHMEM_CONF_FILE` names. A later file overrides an earlier one. As in NVSHMEM, **a file overrides
the environment**, and therefore also a program's `setenv`.

```sh
# A comment.
NVSHMEM_SYMMETRIC_SIZE = 4G            # Another.
export NVSHMEM_HCA_LIST="mlx5_0,mlx5_1"
NVSHMEM_DEBUG=                         # Back to the default.
```

Each line sets one `NVSHMEM_` variable. Files may have Windows line ends and a UTF-8 byte-order mark.
No shell interprets them, so a `$` outside single quotes makes a line invalid. Such a line is skipped
and the job still starts. PE 0 prints a warning with the file name and line number, and `shmem-info` exits
with 1. The first two files may be missing; if the third is missing, there is a warning.

| environment variable | effect |
|---|---|
| `ISOMEM_CONF_FILES` | A colon-separated list of paths that replace the first two files. If it is empty, neither is read. |
| `ISOMEM_ENV_WINS` | A comma-separated list of settings that no file may change. The options of `shmem-run` and `shmem-bench` override the files in this way. |

## Values

| type | what it takes |
|---|---|
| size | Bytes, or a number with K, M, G or T, all powers of 1024. `1G`, `1g`, `1GB`, `1GiB`, `1 GiB`, `1024m` and `1073741824` are equal. Fractions such as `1.5G` and `.5m` round up to a byte. `0` counts as unset. |
| a range | A whole number, such as `16`, `16.0` or `0x10`. Leading zeros do not make it octal. Sizes too may be written `0x100000` or `1e9`. |
| boolean | `1` or `0`, `true` or `false`, `yes` or `no`, `on` or `off`, `t` or `f`, `y` or `n`, `enabled` or `disabled`. Any other whole number is true, and `none` is false. |
| seconds | A number, which may have a fraction: `60`, `0.5`, `30s` |
| name, or a list of words | Any letter case. A path or a file name keeps its case. |

Spaces and quotes around a value and a trailing carriage return are ignored, and a blank value counts
as unset. NVSHMEM takes `off`, `disabled` and an empty boolean as true; Isomem takes the first two as
false and the last as unset.
A value that is negative, not a number, too large or ambiguous (`1,5G`) fails init with a message
that names the variable. A variable whose name is close to a setting's causes a "did you mean" warning.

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

void print_markdown(std::ostream& out, const json::value& report) {
  std::map<std::string, std::string> ignored_by_reason;
  out << kIntroduction;
  for (const json::value& setting : report.at("settings").as_array()) {
    const std::string name = text_of(setting, "name");
    const std::string help = text_of(setting, "help");
    if (setting.at("ignored").as_bool()) {
      std::string& names = ignored_by_reason[help];
      names += fmt::format("{}`{}`", names.empty() ? "" : ", ", name);
      continue;
    }
    out << fmt::format("| `{}` | {} | {} | {}{}{} |\n", name, text_of(setting, "type"),
                       text_of(setting, "default", "unset"), table_cell(help),
                       setting.at("addition").as_bool() ? " *Addition.*" : "",
                       setting.at("must_agree").as_bool() ? " *Same on all PEs.*" : "");
  }
  out << kIgnoredIntroduction;
  for (const auto& [reason, names] : ignored_by_reason) {
    out << fmt::format("| {} | {} |\n", names, table_cell(reason));
  }
}

}  // namespace isomem::info
