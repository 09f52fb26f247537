// The services table, for C++.
#pragma once

#include <isomem/abi/services.h>

#include <optional>
#include <string>

namespace isomem::support {

inline void log(const isomem_services& services, int level, const char* subsystem,
                const std::string& message) {
  services.log(services.context, level, subsystem, message.c_str());
}

inline std::optional<std::string> setting(const isomem_services& services, const char* name) {
  const char* value = services.setting(services.context, name);
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

// Empty if the setting is unset.
inline std::string text_setting(const isomem_services& services, const char* name) {
  return setting(services, name).value_or("");
}

inline bool flag_setting(const isomem_services& services, const char* name) {
  return setting(services, name) == "1";
}

// Zero if the setting is unset.
inline uint64_t number_setting(const isomem_services& services, const char* name) {
  return std::stoull(setting(services, name).value_or("0"));
}

}  // namespace isomem::support
