// Parses NVSHMEM_HCA_LIST and NVSHMEM_HCA_PE_MAPPING, and applies them to the active ports.
#include <isomem/plugin/verbs/port_choice.hpp>

#include <fmt/ranges.h>

#include <isomem/support/fail.hpp>
#include <isomem/support/text.hpp>

namespace isomem::verbs {
namespace {

// NAME[:PORT[:COUNT]]
struct Entry {
  std::string device;
  int port = 0;  // Zero matches any port.
  int count = 1;

  // A prefix such as mlx5 matches all devices of that family, as in NCCL. mlx5_1 does not match
  // mlx5_10.
  bool matches(const PortName& name) const {
    const std::string family = device.ends_with('_') ? device : device + "_";
    return (device == name.device || name.device.starts_with(family)) &&
           (port == 0 || port == name.number);
  }
};

std::vector<Entry> parse_entries(const std::string& text, const std::string& syntax_error) {
  const auto number = [&](const std::string& digits) {
    const int value = support::parse_number<int>(digits).value_or(0);
    if (value >= 1 && value <= 1 << 20) return value;
    throw support::Error(ISOMEM_ERROR_INVALID_VALUE, syntax_error);
  };
  std::vector<Entry> entries;
  for (std::string item : support::split(text, ',')) {
    std::erase(item, ' ');
    if (item.starts_with('=')) item.erase(0, 1);  // Scripts copy the list from NCCL_IB_HCA.
    if (item.empty()) continue;
    const std::vector<std::string> fields = support::fields(item, ':');
    if (fields.empty() || fields[0].empty() || fields.size() > 3) {
      throw support::Error(ISOMEM_ERROR_INVALID_VALUE, syntax_error);
    }
    Entry& entry = entries.emplace_back(Entry{fields[0]});
    if (fields.size() > 1 && !fields[1].empty()) entry.port = number(fields[1]);
    if (fields.size() > 2) entry.count = number(fields[2]);
  }
  if (entries.empty()) throw support::Error(ISOMEM_ERROR_INVALID_VALUE, syntax_error);
  return entries;
}

[[noreturn]] void throw_no_port(const std::string& setting, const std::vector<PortName>& active) {
  std::vector<std::string> names(active.size());
  std::ranges::transform(active, names.begin(), &PortName::text);
  support::fail(ISOMEM_ERROR_INVALID_VALUE, "{} leaves this PE no active port; those active are {}",
                setting, fmt::join(names, ", "));
}

PortName by_mapping(const std::vector<PortName>& active, const PortSelection& selection) {
  const std::string setting = fmt::format("NVSHMEM_HCA_PE_MAPPING={}", selection.mapping);
  const std::vector<Entry> entries = parse_entries(
      selection.mapping, fmt::format("{} is not of the form NAME:PORT:COUNT,...", setting));
  int rest = selection.node_rank;
  size_t index = 0;
  for (; rest >= entries[index].count; index = (index + 1) % entries.size()) {
    rest -= entries[index].count;
  }
  for (const PortName& name : active) {
    if (entries[index].matches(name)) return name;
  }
  throw_no_port(setting, active);
}

// Returns the ports that the list allows: in the list's order, or after a ^ in their own.
std::vector<PortName> listed(std::vector<PortName> active, const std::string& list) {
  if (list.empty()) return active;
  const std::string setting = fmt::format("NVSHMEM_HCA_LIST={}", list);
  const bool inverted = list.starts_with('^');
  std::vector<PortName> kept = inverted ? active : std::vector<PortName>();
  for (const Entry& entry :
       parse_entries(list.substr(inverted),
                     fmt::format("{} is not of the form [^]NAME[:PORT],...", setting))) {
    const auto named = [&](const PortName& name) { return entry.matches(name); };
    if (inverted) {
      std::erase_if(kept, named);
    } else {
      std::ranges::copy_if(active, std::back_inserter(kept), named);
    }
  }
  if (kept.empty()) throw_no_port(setting, active);
  return kept;
}

}  // namespace

PortName choose_port(const std::vector<PortName>& active, const PortSelection& selection) {
  if (!selection.mapping.empty()) return by_mapping(active, selection);
  return plugin::nearest(listed(active, selection.list), &PortName::location,
                         selection.round_robin ? plugin::PciLocation{} : selection.gpu,
                         selection.node_rank);
}

}  // namespace isomem::verbs
