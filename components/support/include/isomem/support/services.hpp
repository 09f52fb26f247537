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

inline std::string text_setting(const isomem_services& services, const char* name,
                                const char* if_unset = "") {
  return setting(services, name).value_or(if_unset);
}

inline bool flag_setting(const isomem_services& services, const char* name) {
  return setting(services, name) == "1";
}

inline uint64_t number_setting(const isomem_services& services, const char* name,
                               uint64_t if_unset = 0) {
  const std::optional<std::string> value = setting(services, name);
  return value ? std::stoull(*value) : if_unset;
}

}  // namespace isomem::support
