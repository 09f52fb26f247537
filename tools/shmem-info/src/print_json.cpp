// The report as JSON, whose members the man page lists.
#include <boost/json/parse.hpp>
#include <isomem/support/json.hpp>

#include "report.hpp"

namespace isomem::info {
namespace {

namespace json = boost::json;
using support::or_null;

json::value to_json(const std::string& text) { return json::value(text); }

json::value to_json(const Pairs& pairs) {
  json::object members;
  for (const auto& [name, text] : pairs) members[name] = text;
  return members;
}

json::value to_json(const Plugin& plugin) {
  return {{"kind", plugin.kind},
          {"name", plugin.name},
          {"path", plugin.path},
          {"version", or_null(plugin.version)},
          {"abi_version", or_null(plugin.abi_version)},
          {"description", or_null(plugin.description)},
          {"problem", or_null(plugin.problem)}};
}

json::value to_json(const GpuInfo& gpu) {
  return {{"name", gpu.name},
          {"pci_address", gpu.pci_address},
          {"compute_capability", gpu.compute_capability},
          {"memory_bytes", gpu.memory_bytes},
          {"vmm", gpu.has_vmm}};
}

json::value to_json(const Setting& setting) {
  const auto typed_value = [&](const OptionalText& value) {
    if (value && setting.type == "boolean") return json::value(value == "1");
    return value && setting.is_number ? json::parse(*value) : or_null(value);
  };
  return {{"name", setting.name},
          {"type", setting.type},
          {"default", typed_value(setting.default_value)},
          {"typed", or_null(setting.typed)},
          {"value", typed_value(setting.value)},
          {"origin", setting.origin},
          {"problem", or_null(setting.problem)},
          {"addition", setting.is_addition},
          {"must_agree", setting.must_agree},
          {"ignored", setting.is_ignored},
          {"help", setting.help}};
}

json::value to_json(const UnknownVariable& variable) {
  return {{"name", variable.name},
          {"did_you_mean", or_null(variable.suggestion)},
          {"origin", variable.origin}};
}

json::value to_json(const ConfFile& file) {
  return {{"path", file.path},
          {"read", file.was_read},
          {"problems", json::array(file.problems.begin(), file.problems.end())}};
}

template <class Item>
json::value to_json(const std::vector<Item>& items) {
  json::array elements;
  for (const Item& item : items) elements.push_back(to_json(item));
  return elements;
}

}  // namespace

void print_json(std::ostream& out, const Report& report) {
  out << support::json_text({{"version", ISOMEM_PROJECT_VERSION},
                             {"abi_version", report.abi_version},
                             {"components", to_json(report.components)},
                             {"build", to_json(report.build)},
                             {"has_run_on", to_json(report.has_run_on)},
                             {"plugin_folders", to_json(report.plugin_folders)},
                             {"plugins", to_json(report.plugins)},
                             {"cuda_driver", or_null(report.gpus.driver_version)},
                             {"gpus", to_json(report.gpus.devices)},
                             {"gpu_problem", or_null(report.gpus.problem)},
                             {"conf_files", to_json(report.settings.files)},
                             {"settings", to_json(report.settings.known)},
                             {"unknown_variables", to_json(report.settings.unknown)}})
      << '\n';
}

}  // namespace isomem::info
