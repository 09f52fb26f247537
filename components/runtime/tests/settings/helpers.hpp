// Helpers for the tests of settings, the log and the plugin loader.
#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <isomem/support/error.hpp>
#include <string>

#include "loader/services.hpp"

namespace isomem::runtime {

#define EXPECT_CONTAINS(text, part) EXPECT_PRED_FORMAT2(::testing::IsSubstring, part, text)

template <class Body>
support::Error error_from(Body body) {
  try {
    body();
  } catch (const support::Error& error) {
    return error;
  }
  return {ISOMEM_OK, "nothing was thrown"};
}

template <class Body>
std::string stderr_of(Body body) {
  ::testing::internal::CaptureStderr();
  body();
  return ::testing::internal::GetCapturedStderr();
}

inline Environment without_default_files(Environment environment) {
  environment.emplace(support::kDefaultFilesVariable, "");
  return environment;
}

// What PE 0 prints at init.
inline std::string announcement(const Environment& environment) {
  Services services(Settings(support::read_configuration(without_default_files(environment))));
  services.set_pe(0);
  return stderr_of([&] { services.announce(); });
}

class ScratchFolder {
 public:
  ScratchFolder() : path_(::testing::TempDir() + "isomem-settings-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw support::system_error("mkdtemp");
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace isomem::runtime
