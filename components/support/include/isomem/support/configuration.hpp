// Reads NVSHMEM's configuration files and merges them into a copy of the environment.
#pragma once

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <isomem/support/text.hpp>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace isomem::support {

using Variables = std::map<std::string, std::string, std::less<>>;

// Colon-separated paths that replace /etc/nvshmem.conf and ~/.nvshmem.conf.
inline constexpr const char* kDefaultFilesVariable = "ISOMEM_CONF_FILES";
// Comma-separated settings that no file may override. Tools list their options here.
inline constexpr const char* kEnvironmentWinsVariable = "ISOMEM_ENV_WINS";

struct ConfigurationFile {
  std::string path;
  bool was_read = false;
  std::vector<std::string> problems;  // Each begins with the path, and is not yet escaped.
};

struct Configuration {
  Variables variables;
  Variables origins;  // PATH:LINE, for each variable that a file has set.
  std::vector<ConfigurationFile> files;

  std::string value_of(std::string_view name) const {
    const auto found = variables.find(name);
    return found != variables.end() ? found->second : "";
  }
};

// A copy, so that other threads can look things up while the program calls setenv.
inline Variables process_environment() {
  Variables variables;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view line = *entry;
    const size_t equals = line.find('=');
    if (equals == std::string_view::npos) continue;
    variables.emplace(line.substr(0, equals), line.substr(equals + 1));
  }
  return variables;
}

namespace conf {

inline constexpr const char* kJobFileVariable = "NVSHMEM_CONF_FILE";
inline constexpr size_t kNone = std::string_view::npos;

inline void require(bool holds, const char* problem) {
  if (!holds) throw std::invalid_argument(problem);
}

// Takes the text after a line's "=", and removes its quotes and comment.
inline std::string_view read_value(std::string_view rest) {
  std::string_view value = trimmed(rest);
  const char quote = value.starts_with('"') || value.starts_with('\'') ? value[0] : '\0';
  if (quote != '\0') {
    const size_t end = value.find(quote, 1);
    require(end != kNone, "its quote is not closed");
    const std::string_view after = trimmed(value.substr(end + 1));
    require(after.empty() || after.starts_with('#'), "more follows the quoted value");
    value = value.substr(1, end - 1);
  } else {
    value = trimmed(rest.substr(0, std::min(rest.find(" #"), rest.find("\t#"))));
    require(value.find('=', value.find_first_of(" \t;")) == kNone, "it has two assignments");
  }
  require(quote == '\'' || value.find_first_of("$`") == kNone,
          "no shell expands $ or ` here; write the value, or put it in single quotes");
  return value;
}

inline std::pair<std::string, std::string> read_assignment(std::string_view line) {
  require(line.find('\0') == kNone, "it has a zero byte; save the file as UTF-8");
  if (line.starts_with("export ") || line.starts_with("export\t")) line.remove_prefix(7);
  const size_t equals = line.find('=');
  const std::string_view name = trimmed(line.substr(0, equals));
  const auto is_name_character = [](unsigned char c) {
    return c == '_' || (c < 128 && std::isalnum(c));
  };
  require(equals != kNone && std::ranges::all_of(name, is_name_character),
          "it is not of the form NVSHMEM_NAME=value");
  require(name.starts_with("NVSHMEM_"), "a file can set only names that begin with NVSHMEM_");
  require(name != kJobFileVariable, "only the environment can name a file");
  return {std::string(name), std::string(read_value(line.substr(equals + 1)))};
}

// Returns false and sets errno if the file cannot be read or is too large.
inline bool read_text(const std::string& path, std::string& text) {
  constexpr size_t kMaxBytes = 1 << 20;
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
  if (!file) return false;
  char piece[4096];
  while (std::feof(file.get()) == 0 && std::ferror(file.get()) == 0 && text.size() <= kMaxBytes) {
    text.append(piece, std::fread(piece, 1, sizeof piece, file.get()));
  }
  if (text.size() > kMaxBytes) errno = EFBIG;
  return std::ferror(file.get()) == 0 && text.size() <= kMaxBytes;
}

inline void apply_file(const std::string& path, bool must_exist, Configuration& configuration) {
  ConfigurationFile& file = configuration.files.emplace_back(ConfigurationFile{path});
  std::string text;
  file.was_read = read_text(path, text);
  if (!file.was_read) {
    // Stay silent unless the file is known to exist. In containers, HOME is often inaccessible.
    const int error = errno;
    if (must_exist || ::access(path.c_str(), F_OK) == 0) {
      file.problems.push_back(fmt::format("{} cannot be read: {}", path, std::strerror(error)));
    }
    return;
  }
  const std::vector<std::string> protected_names =
      split(configuration.value_of(kEnvironmentWinsVariable), ',');
  std::string_view rest = text;
  for (int number = 1; !rest.empty(); ++number) {
    std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(line.size());
    rest.remove_prefix(rest.starts_with("\r\n") ? 2 : rest.empty() ? 0 : 1);
    if (line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);
    line = trimmed(line);
    if (line.empty() || line.starts_with('#')) continue;
    const std::string origin = fmt::format("{}:{}", path, number);
    try {
      const auto [name, value] = read_assignment(line);
      if (std::ranges::count(protected_names, name) != 0) continue;
      configuration.variables[name] = value;
      configuration.origins[name] = origin;
    } catch (const std::invalid_argument& why) {
      file.problems.push_back(fmt::format("{}: the line is skipped, as {}", origin, why.what()));
    }
  }
}

}  // namespace conf

// A later file wins over an earlier one, and any file over the environment.
inline Configuration read_configuration(Variables environment = process_environment()) {
  Configuration configuration{std::move(environment)};
  std::vector<std::string> defaults = {"/etc/nvshmem.conf"};
  if (const std::string home = configuration.value_of("HOME"); !home.empty()) {
    defaults.push_back(home + "/.nvshmem.conf");
  }
  if (configuration.variables.contains(kDefaultFilesVariable)) {
    defaults = split(configuration.value_of(kDefaultFilesVariable), ':');
  }
  for (const std::string& path : defaults) conf::apply_file(path, false, configuration);
  const std::string job_file(trimmed(configuration.value_of(conf::kJobFileVariable)));
  if (!job_file.empty()) conf::apply_file(job_file, true, configuration);
  return configuration;
}

// Applies a tool's command-line option, which takes precedence over the files.
inline void override_setting(const std::string& name, const std::string& value) {
  const char* others = std::getenv(kEnvironmentWinsVariable);
  const std::string names = others != nullptr ? fmt::format("{},{}", others, name) : name;
  ::setenv(kEnvironmentWinsVariable, names.c_str(), 1);
  ::setenv(name.c_str(), value.c_str(), 1);
}

}  // namespace isomem::support
