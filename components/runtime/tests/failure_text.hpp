// For asserting on messages.
#pragma once

#include <gtest/gtest.h>

#include <isomem/support/error.hpp>

namespace isomem::runtime {

// Empty if `step` succeeds.
template <class Step>
std::string failure_text(Step step) {
  isomem_error error{};
  support::to_status(&error, step);
  return error.message;
}

inline ::testing::AssertionResult mentions(const std::string& text, const std::string& part) {
  return ::testing::AssertionResult(text.find(part) != std::string::npos) << text;
}

}  // namespace isomem::runtime
