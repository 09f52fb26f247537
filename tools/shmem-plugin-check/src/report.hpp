// How a check ends, the tool's options, and the report that prints each result.
#pragma once

#include <fmt/core.h>
#include <isomem/abi/base.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

namespace isomem::check {

// A warning is for something that the interface recommends but does not require.
enum class Result { kPass, kSkip, kWarn, kFail };

struct Outcome {
  Result result = Result::kPass;
  std::string detail;
};

// Thrown to end a check early.
struct CheckEnded : std::runtime_error {
  CheckEnded(Result outcome, const std::string& text) : runtime_error(text), result(outcome) {}
  Result result;
};

// Unless the condition holds, these end the check with a failure, a warning or a skip.
template <class... Arguments>
void require(bool holds, fmt::format_string<Arguments...> otherwise, Arguments&&... arguments) {
  if (holds) return;
  throw CheckEnded(Result::kFail, fmt::format(otherwise, std::forward<Arguments>(arguments)...));
}

inline void recommend(bool holds, const char* otherwise) {
  if (!holds) throw CheckEnded(Result::kWarn, otherwise);
}

inline void skip_unless(bool applies, const char* reason) {
  if (!applies) throw CheckEnded(Result::kSkip, reason);
}

// Calls an entry of the plugin that ends in an isomem_error, and must succeed.
template <class Entry, class... Arguments>
void require_success(const char* name, Entry entry, Arguments... arguments) {
  isomem_error error{};
  const isomem_status status = entry(arguments..., &error);
  require(status == ISOMEM_OK, "{} failed: {}", name, error.message);
}

struct Options {
  std::string path;
  std::vector<std::string> only;
  std::chrono::seconds timeout{60};
  bool strict = false;

  bool selects(const std::string& name) const {
    return only.empty() || std::ranges::count(only, name) != 0;
  }
};

class Report {
 public:
  explicit Report(const Options& options) : strict_(options.strict) {}

  void add(const char* name, const char* claim, Outcome outcome) {
    auto& [result, detail] = outcome;
    static constexpr const char* kWords[] = {"ok", "skip", "warn", "FAIL"};
    if (strict_ && result == Result::kWarn) result = Result::kFail;
    ++counts_[int(result)];
    names_.emplace_back(name);
    if (quiet_ && result != Result::kFail) return;
    fmt::print("{:4}  {:12}  {}{}{}\n", kWords[int(result)], name, claim,
               detail.empty() ? "" : ": ", detail);
    std::fflush(stdout);
  }

  // Runs a check in this process. False if it failed.
  template <class Body>
  bool run(const char* name, const char* claim, Body body) {
    try {
      body();
      add(name, claim, {});
      return true;
    } catch (const CheckEnded& ended) {
      add(name, claim, {ended.result, ended.what()});
      return ended.result != Result::kFail;
    }
  }

  bool has_seen(const std::string& name) const { return std::ranges::count(names_, name) != 0; }

  // For all but one of the PEs that a launcher started.
  void print_failures_only() { quiet_ = true; }

  // Prints the totals, and returns the exit code.
  int finish() const {
    if (!quiet_) {
      fmt::print("{} passed, {} skipped, {} warnings, {} failed\n", counts_[0], counts_[1],
                 counts_[2], counts_[3]);
    }
    return counts_[int(Result::kFail)] == 0 ? 0 : 1;
  }

 private:
  bool strict_;
  bool quiet_ = false;
  int counts_[4] = {};
  std::vector<std::string> names_;
};

}  // namespace isomem::check
