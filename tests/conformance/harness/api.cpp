// Finds functions in this program's tables.
#include "harness/api.hpp"

#include <fmt/core.h>

#include <stdexcept>
#include <unordered_map>

#include "harness/platform.hpp"

namespace conformance {
namespace {

std::string form_name(Form form) {
  constexpr const char* kNames[] = {"host", "stream", "thread", "warp", "warpgroup", "block"};
  return kNames[static_cast<int>(form)];
}

const Function* find_function(Form form, const std::string& stem) {
  static const auto index = [] {
    std::unordered_map<std::string, const Function*> by_key;
    for (const Function* f : all_functions()) by_key.emplace(form_name(f->form) + f->stem, f);
    return by_key;
  }();
  const auto found = index.find(form_name(form) + stem);
  return found == index.end() ? nullptr : found->second;
}

}  // namespace

const std::vector<const Function*>& all_functions() {
  static const auto functions = [] {
    std::vector<const Function*> all;
    for (const Table& table : platform::tables()) {
      for (size_t i = 0; i < table.count; ++i) all.push_back(table.functions + i);
    }
    return all;
  }();
  return functions;
}

std::vector<Form> forms() {
  if (!platform::has_gpu()) return {Form::kHost, Form::kStream};
  return {Form::kHost, Form::kStream, Form::kThread, Form::kWarp, Form::kBlock};
}

std::vector<Form> single_thread_forms() {
  if (!platform::has_gpu()) return {Form::kHost};
  return {Form::kHost, Form::kThread};
}

const Function& api(Form form, const std::string& stem) {
  const Function* function = find_function(form, stem);
  if (function == nullptr && on_device(form)) function = find_function(Form::kThread, stem);
  if (function == nullptr)
    throw std::logic_error(fmt::format("no {} form of {}", form_name(form), stem));
  return *function;
}

std::string describe(const Function& function) {
  return fmt::format("{} ({} form)", function.name, form_name(function.form));
}

}  // namespace conformance
