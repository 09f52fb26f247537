// The outcome of each check, printed as it comes.
#pragma once

#include <algorithm>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

namespace isomem::check {

// A warning is for what the interface recommends and does not demand.
enum class Result { kPass, kSkip, kWarn, kFail };

// Ends a check early.
struct Finding : std::runtime_error {
  Finding(Result outcome, const std::string& text) : runtime_error(text), result(outcome) {}
  Result result;
};

inline void require(bool holds, const std::string& otherwise) {
  if (!holds) throw Finding(Result::kFail, otherwise);
}

inline void recommend(bool holds, const std::string& otherwise) {
  if (!holds) throw Finding(Result::kWarn, otherwise);
}

inline void skip_unless(bool applies, const std::string& reason) {
  if (!applies) throw Finding(Result::kSkip, reason);
}

struct Options {
  std::string path;
  std::vector<std::string> only;
  int timeout_seconds = 60;
  bool strict = false;

  bool selects(const std::string& name) const {
    return only.empty() || std::ranges::count(only, name) != 0;
  }
};

class Report {
 public:
  explicit Report(const Options& options) : strict_(options.strict) {}

  void add(const char* name, const char* claim, Result result, const std::string& detail) {
    static constexpr const char* kWords[] = {"ok", "skip", "warn", "FAIL"};
    if (strict_ && result == Result::kWarn) result = Result::kFail;
    ++counts_[int(result)];
    names_.emplace_back(name);
    if (quiet_ && result != Result::kFail) return;
    std::printf("%-4s  %-12s  %s%s%s\n", kWords[int(result)], name, claim,
                detail.empty() ? "" : ": ", detail.c_str());
    std::fflush(stdout);
  }

  // Runs a check in this process. False if it failed.
  template <class Body>
  bool run(const char* name, const char* claim, Body body) {
    try {
      body();
      add(name, claim, Result::kPass, "");
      return true;
    } catch (const Finding& finding) {
      add(name, claim, finding.result, finding.what());
      return finding.result != Result::kFail;
    }
  }

  bool has_seen(const std::string& name) const { return std::ranges::count(names_, name) != 0; }

  // For all but one of the PEs that a launcher started.
  void print_failures_only() { quiet_ = true; }

  // Gives the exit code.
  int finish() const {
    if (!quiet_) {
      std::printf("%d passed, %d skipped, %d warnings, %d failed\n", counts_[0], counts_[1],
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
