#include "settings/settings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <isomem/support/escape.hpp>
#include <stdexcept>

#include "settings/parse.hpp"
#include "settings/text.hpp"

namespace isomem::runtime {
namespace {

using Words = std::vector<std::string>;

// Build systems use these NVSHMEM_ variables to find the installation, so they are no typos.
constexpr std::string_view kBuildVariables = "home root dir prefix include_dir lib_dir bin_dir";

std::string full_name(const Setting& row) { return fmt::format("{}{}", kSettingPrefix, row.name); }

std::string origin_of(const std::string& name, const support::Configuration& configuration) {
  const auto found = configuration.origins.find(name);
  return found != configuration.origins.end() ? found->second : "environment";
}

SettingValue read_setting(const Setting& row, const std::string& name,
                          const support::Configuration& configuration) {
  SettingValue setting{&row, name};
  if (row.default_value != nullptr) {
    setting.default_value = parse_setting(row.type, row.default_value);
  }
  setting.value = setting.default_value;
  const std::string typed = configuration.value_of(name);
  const bool is_from_file = configuration.origins.contains(name);
  if (bare_value(typed).empty() && !is_from_file) return setting;
  setting.origin = origin_of(name, configuration);
  if (bare_value(typed).empty()) return setting;

  setting.typed = typed;
  try {
    if (const auto value = parse_setting(row.type, typed)) setting.value = value;
  } catch (const std::invalid_argument& why) {
    if (row.is(Setting::kOverloaded)) return setting;
    setting.problem = support::for_terminal(
        fmt::format("{}{}{}=\"{}\" {}", is_from_file ? setting.origin : "",
                    is_from_file ? ": " : "", name, bare_value(typed), why.what()));
  }
  return setting;
}

// The Damerau-Levenshtein distance: insertions, deletions, substitutions and transpositions.
size_t edit_distance(std::string_view from, std::string_view to) {
  const size_t width = to.size() + 1;
  std::vector<size_t> costs((from.size() + 1) * width);
  const auto cost = [&](size_t i, size_t j) -> size_t& { return costs[i * width + j]; };
  for (size_t i = 0; i <= from.size(); ++i) {
    for (size_t j = 0; j <= to.size(); ++j) {
      if (i == 0 || j == 0) {
        cost(i, j) = i + j;
        continue;
      }
      const size_t change = from[i - 1] == to[j - 1] ? 0 : 1;
      cost(i, j) = std::min({cost(i - 1, j) + 1, cost(i, j - 1) + 1, cost(i - 1, j - 1) + change});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        cost(i, j) = std::min(cost(i, j), cost(i - 2, j - 2) + 1);
      }
    }
  }
  return costs.back();
}

// Whether `longer` is `shorter` with one more word, which stands at least `margin` from both ends.
bool has_one_more(const Words& longer, const Words& shorter, size_t margin) {
  for (size_t extra = margin; extra + margin < longer.size(); ++extra) {
    Words rest = longer;
    rest.erase(rest.begin() + static_cast<ptrdiff_t>(extra));
    if (rest == shorter) return true;
  }
  return false;
}

// Returns the only setting that has these words in another order, or one word more or fewer. An
// extra word at either end may be a plugin's prefix, and a short name would match too much.
std::string setting_with_similar_words(const std::string& name) {
  constexpr size_t kShortestName = 5;
  const Words typed = support::split(name, '_');
  Words found;
  for (const Setting& row : settings_table()) {
    const Words known = support::split(text::lower(row.name), '_');
    if (row.is(Setting::kIgnored) || name.size() < kShortestName) continue;
    if (std::ranges::is_permutation(typed, known) || has_one_more(known, typed, 0) ||
        has_one_more(typed, known, 1)) {
      found.push_back(full_name(row));
    }
  }
  return found.size() == 1 ? found.front() : "";
}

// Allows only one typo, or two in a long name, because plugins have variables of their own.
std::string closest_setting(const std::string& name) {
  std::string closest;
  size_t minimum = SIZE_MAX;
  for (const Setting& row : settings_table()) {
    const std::string known = text::lower(row.name);
    const size_t allowed = known.size() < 12 ? 1 : 2;
    if (name.size() > known.size() + allowed || known.ends_with('*')) continue;
    const size_t distance = edit_distance(name, known);
    if (distance <= allowed && distance < minimum) {
      minimum = distance;
      closest = full_name(row);
    }
  }
  return closest.empty() ? setting_with_similar_words(name) : closest;
}

}  // namespace

Settings::Settings(support::Configuration configuration)
    : configuration_(std::move(configuration)) {
  for (const Setting& row : settings_table()) {
    std::string name = full_name(row);
    values_.push_back(read_setting(row, name, configuration_));
    if (!name.ends_with('*')) continue;
    name.pop_back();
    for (const auto& variable : configuration_.variables) {
      if (variable.first.starts_with(name) && find_in_table(variable.first) == nullptr) {
        values_.push_back(read_setting(row, variable.first, configuration_));
      }
    }
  }
  imply_ibgda();
}

void Settings::imply_ibgda() {
  SettingValue& ibgda = *std::ranges::find(values_, "NVSHMEM_IB_ENABLE_IBGDA", &SettingValue::name);
  const SettingValue& transport = *find_in_table("NVSHMEM_REMOTE_TRANSPORT");
  const SettingValue& gdaki = *find_in_table("NVSHMEM_GPUNETIO_ENABLE_GDAKI");
  const bool by_transport = text::lower(bare_value(transport.typed.value_or(""))) == "ibgda";
  if (ibgda.typed || (!by_transport && gdaki.value != "1")) return;
  ibgda.value = "1";
  ibgda.origin = by_transport ? transport.name : gdaki.name;
}

const SettingValue* Settings::find_in_table(std::string_view name) const {
  const auto found = std::ranges::find(values_, name, &SettingValue::name);
  return found != values_.end() ? &*found : nullptr;
}

const char* Settings::find(std::string_view name) const {
  if (const SettingValue* setting = find_in_table(name)) {
    return setting->value ? setting->value->c_str() : nullptr;
  }
  const auto found = configuration_.variables.find(name);
  return found != configuration_.variables.end() ? found->second.c_str() : nullptr;
}

std::vector<UnknownVariable> Settings::unknown_variables() const {
  std::vector<UnknownVariable> unknown;
  for (const auto& variable : configuration_.variables) {
    const std::string name = text::lower(variable.first);
    if (!name.starts_with(text::lower(kSettingPrefix))) continue;
    const std::string rest = name.substr(kSettingPrefix.size());
    if (find_in_table(variable.first) != nullptr || text::is_listed(rest, kBuildVariables))
      continue;
    unknown.push_back(
        {variable.first, closest_setting(rest), origin_of(variable.first, configuration_)});
  }
  return unknown;
}

}  // namespace isomem::runtime
