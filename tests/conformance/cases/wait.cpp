// The cases for waits and tests.
#include <fmt/core.h>

#include <algorithm>

#include "cases/cases.hpp"

namespace conformance {
namespace {

bool is_any(const Function& f) {
  return f.variant == Variant::kAny || f.variant == Variant::kAnyVector;
}
bool is_some(const Function& f) {
  return f.variant == Variant::kSome || f.variant == Variant::kSomeVector;
}
bool is_vector(const Function& f) {
  return f.variant == Variant::kAllVector || f.variant == Variant::kAnyVector ||
         f.variant == Variant::kSomeVector;
}

struct Outcome {
  size_t selected = 0;
  std::vector<uint64_t> satisfied;
  bool met = false;
};

Outcome expected_outcome(const Function& f, const WaitCase& wait_case) {
  Outcome outcome;
  for (size_t i = 0; i < wait_case.variables.size(); ++i) {
    if (!wait_case.mask.empty() && wait_case.mask[i] != 0) continue;
    ++outcome.selected;
    if (holds(f.type, wait_case.variables[i], wait_case.cmp,
              wait_case.values[is_vector(f) ? i : 0])) {
      outcome.satisfied.push_back(i);
    }
  }
  outcome.met = outcome.satisfied.size() == outcome.selected ||
                ((is_any(f) || is_some(f)) && !outcome.satisfied.empty());
  return outcome;
}

// Calls `f` on `variables`, which hold what `wait_case` says by the time that it returns.
void call_and_check(Batch& batch, const Function& f, Buffer variables, const WaitCase& wait_case) {
  const Space local = local_space(f.form);
  Plan plan{.dest = variables,
            .count = wait_case.variables.size(),
            .cmp = wait_case.cmp,
            .value = wait_case.values.front()};
  if (is_vector(f)) plan.source = batch.holding(local, pack(wait_case.values, f.type.bytes));
  if (!wait_case.mask.empty()) plan.mask = batch.holding(local, pack(wait_case.mask, sizeof(int)));
  const Outcome outcome = expected_outcome(f, wait_case);
  const std::vector<uint64_t>& satisfied = outcome.satisfied;

  if (is_some(f)) {
    plan.indices = batch.buffer(local, plan.count * sizeof(size_t));
    batch.ignore(plan.indices, plan.count * sizeof(size_t));
    batch.call(f, plan, satisfied.size());
    batch.afterwards([&batch, satisfied, indices = plan.indices] {
      const Bytes given = batch.contents(indices, satisfied.size() * sizeof(size_t));
      std::vector<uint64_t> sorted(satisfied.size());
      for (size_t i = 0; i < satisfied.size(); ++i) sorted[i] = unpack(given, i);
      std::sort(sorted.begin(), sorted.end());
      return sorted == satisfied ? "" : "the indices are not those of the satisfied entries";
    });
  } else if (is_any(f) && !satisfied.empty()) {
    batch.afterwards([&batch, satisfied, step = batch.call(f, plan, std::nullopt)] {
      const uint64_t index = batch.result(step);
      return std::count(satisfied.begin(), satisfied.end(), index) == 1
                 ? ""
                 : fmt::format("entry {} is masked or not satisfied", index);
    });
  } else {
    batch.call(f, plan, is_any(f) ? SIZE_MAX : f.op == Op::kTest && outcome.met);
  }
}

std::string list_of(const std::vector<uint64_t>& values) {
  std::string text;
  for (const uint64_t value : values) text += fmt::format(" {}", static_cast<int64_t>(value));
  return text.empty() ? " none" : text;
}

}  // namespace

void add_wait_or_test(Batch& batch, const Function& f, WaitCase wait_case) {
  if (f.variant == Variant::kSingle) {
    wait_case.variables.resize(1);
    wait_case.mask.clear();
  }
  if (f.op == Op::kWait && !expected_outcome(f, wait_case).met) return;
  batch.begin(f, fmt::format("variables{}, cmp {}, values{}, mask{}", list_of(wait_case.variables),
                             wait_case.cmp, list_of(wait_case.values), list_of(wait_case.mask)));
  const Bytes variables = pack(wait_case.variables, f.type.bytes);
  call_and_check(batch, f, batch.holding(Space::kSymmetric, variables, f.type.bytes), wait_case);
}

void add_awaited_put(Batch& batch, const Function& f) {
  const uint64_t seed = batch.begin(f, "waiting for a put");
  const size_t width = f.type.bytes;
  const bool needs_one = is_any(f) || is_some(f);
  WaitCase wait_case{.values = {mix(seed, 0)}};
  size_t awaited = 0;
  if (f.variant != Variant::kSingle) {
    for (int i = 1; i < 4; ++i) wait_case.values.push_back(mix(seed, is_vector(f) ? i : 0));
    wait_case.mask = {0, 1, 0, 0};
    awaited = 2;
  }
  // If the mask were ignored, its entry would end an any or some wait early, and block an all wait.
  wait_case.variables = wait_case.values;
  for (size_t i = 0; i < wait_case.variables.size(); ++i) {
    if ((i == 1) != needs_one || i == awaited) wait_case.variables[i] = ~wait_case.values[i];
  }
  const Buffer variables = batch.holding(Space::kSymmetric, pack(wait_case.variables, width));
  wait_case.variables[awaited] = wait_case.values[awaited];

  if (my_pe() == static_cast<int>(seed % pe_count())) batch.delay(f.form, 30);
  batch.call(api(f.form, "putmem"),
             {.dest = variables + awaited * width,
              .source = batch.holding(Space::kPrivate, pack({wait_case.values[awaited]}, width)),
              .count = width,
              .pe = peer(1)});
  call_and_check(batch, f, variables, wait_case);
  batch.expect_now(f.form, variables, pack(wait_case.variables, width));
}

}  // namespace conformance
