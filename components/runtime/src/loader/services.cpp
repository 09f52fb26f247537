#include "loader/services.hpp"

#include <fmt/ranges.h>
#include <sodium/crypto_auth_hmacsha256.h>

#include <isomem/support/escape.hpp>
#include <isomem/support/fail.hpp>
#include <isomem/support/services.hpp>

namespace isomem::runtime {
namespace {

void sign_with_hmac(void*, const void* key, size_t key_bytes, const void* message,
                    size_t message_bytes, uint8_t* signature) {
  static_assert(ISOMEM_SIGNATURE_BYTES == crypto_auth_hmacsha256_BYTES);
  // Only this three-step form takes a key of any length. It does not need sodium_init.
  crypto_auth_hmacsha256_state state;
  crypto_auth_hmacsha256_init(&state, static_cast<const uint8_t*>(key), key_bytes);
  crypto_auth_hmacsha256_update(&state, static_cast<const uint8_t*>(message), message_bytes);
  crypto_auth_hmacsha256_final(&state, signature);
}

std::string assignment_of(const SettingValue& setting) {
  return support::for_terminal(
      fmt::format("{}={}", setting.name, setting.value.value_or("(unset)")));
}

}  // namespace

Services::Services(Settings settings) : Services(std::nothrow, std::move(settings)) { check(); }

Services::Services(std::nothrow_t, Settings settings)
    : settings_(std::move(settings)), log_(settings_), table_{sizeof table_, this} {
  table_.log = [](void* self, int level, const char* subsystem, const char* message) {
    support::ignore_errors([&] {
      static_cast<Services*>(self)->log_.write(level, subsystem != nullptr ? subsystem : "plugin",
                                               message != nullptr ? message : "");
    });
  };
  table_.setting = [](void* self, const char* name) {
    return name != nullptr ? static_cast<Services*>(self)->settings_.find(name) : nullptr;
  };
  table_.sign = sign_with_hmac;
}

void Services::check() const {
  std::vector<std::string> problems;
  for (const SettingValue& setting : settings_.values()) {
    if (!setting.problem.empty()) problems.push_back(setting.problem);
  }
  if (problems.empty()) return;
  support::fail(ISOMEM_ERROR_INVALID_VALUE, "{}", fmt::join(problems, "; "));
}

std::string Services::agreed_settings() const {
  std::string lines;
  for (const SettingValue& setting : settings_.values()) {
    if (setting.row->is(Setting::kAgreed)) lines += assignment_of(setting) + "\n";
  }
  return lines;
}

std::string Services::list_settings() const {
  std::string lines = "settings (shmem-info --markdown explains them):";
  for (const SettingValue& setting : settings_.values()) {
    const bool ignored = setting.row->is(Setting::kIgnored);
    if (ignored && !setting.typed) continue;
    lines += fmt::format("\n  {}{}", assignment_of(setting), ignored ? " (ignored)" : "");
    if (setting.origin == "default") continue;
    lines += fmt::format(" (from {})", support::for_terminal(setting.origin));
  }
  return lines;
}

void Services::announce() {
  const std::string version = "Isomem " ISOMEM_PROJECT_VERSION ", NVSHMEM API 3.9.1";
  if (support::flag_setting(table_, "NVSHMEM_VERSION") ||
      support::setting(table_, "NVSHMEM_DEBUG") == "version") {
    log_.print(version);
  } else {
    log_.write(ISOMEM_LOG_INFO, "init", version);
  }
  if (support::flag_setting(table_, "NVSHMEM_INFO")) log_.print(list_settings());

  const auto write = [&](int level, const std::string& line) {
    log_.write(level, "init", support::for_terminal(line));
  };
  if (!log_.problem().empty()) write(ISOMEM_LOG_WARN, log_.problem());
  for (const support::ConfigurationFile& file : settings_.files()) {
    if (file.was_read) write(ISOMEM_LOG_INFO, fmt::format("read {}", file.path));
    for (const std::string& problem : file.problems) write(ISOMEM_LOG_WARN, problem);
  }
  for (const SettingValue& setting : settings_.values()) {
    if (!setting.row->is(Setting::kIgnored) || !setting.typed) continue;
    write(ISOMEM_LOG_INFO, fmt::format("{} is ignored. {}", setting.name, setting.row->help));
  }
  for (const auto& [name, suggestion, origin] : settings_.unknown_variables()) {
    const std::string what = origin == "environment" ? name : fmt::format("{}: {}", origin, name);
    if (suggestion.empty()) {
      write(ISOMEM_LOG_INFO, fmt::format("{} is not a setting, unless a plugin reads it", what));
    } else {
      write(ISOMEM_LOG_WARN,
            fmt::format("{} is not a setting; did you mean {}?", what, suggestion));
    }
  }
}

}  // namespace isomem::runtime
