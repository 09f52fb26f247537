#include <isomem/plugin/verbs/port_choice.hpp>

#include <charconv>

namespace isomem::ibrc {
namespace {

// NAME[:PORT[:COUNT]]
struct Entry {
  std::string device;
  int port = 0;  // Any.
  int count = 1;

  // A family, such as mlx5, names all its devices, as it does for NCCL; mlx5_1 is not mlx5_10.
  bool names(const PortName& name) const {
    const std::string family = device.ends_with('_') ? device : device + "_";
    return (device == name.device || name.device.starts_with(family)) &&
           (port == 0 || port == name.number);
  }
};

std::vector<Entry> parse_entries(const std::string& text, const std::string& complaint) {
  const auto number = [&](const std::string& digits) {
    int value = 0;
    const char* last = digits.data() + digits.size();
    const auto [end, error] = std::from_chars(digits.data(), last, value);
    if (error == std::errc() && end == last && value >= 1 && value <= 1 << 20) return value;
    throw support::Error(ISOMEM_ERROR_INVALID_VALUE, complaint);
  };
  std::vector<Entry> entries;
  for (std::string item : support::split(text, ',')) {
    std::erase(item, ' ');
    if (item.starts_with('=')) item.erase(0, 1);  // Scripts copy the list from NCCL_IB_HCA.
    if (item.empty()) continue;
    const std::vector<std::string> fields = support::fields(item, ':');
    if (fields.empty() || fields[0].empty() || fields.size() > 3) {
      throw support::Error(ISOMEM_ERROR_INVALID_VALUE, complaint);
    }
    Entry& entry = entries.emplace_back(Entry{fields[0]});
    if (fields.size() > 1 && !fields[1].empty()) entry.port = number(fields[1]);
    if (fields.size() > 2) entry.count = number(fields[2]);
  }
  if (entries.empty()) throw support::Error(ISOMEM_ERROR_INVALID_VALUE, complaint);
  return entries;
}

[[noreturn]] void none_fits(const std::string& setting, const std::vector<PortName>& active) {
  std::string names;
  for (const PortName& name : active) names += (names.empty() ? "" : ", ") + name.text();
  throw support::Error(ISOMEM_ERROR_INVALID_VALUE,
                       setting + " leaves this PE no active port; those active are " + names);
}

PortName by_mapping(const std::vector<PortName>& active, const PortWishes& wishes) {
  const std::string setting = "NVSHMEM_HCA_PE_MAPPING=" + wishes.mapping;
  const std::vector<Entry> entries =
      parse_entries(wishes.mapping, setting + " is not of the form NAME:PORT:COUNT,...");
  int rest = wishes.node_rank;
  size_t index = 0;
  for (; rest >= entries[index].count; index = (index + 1) % entries.size()) {
    rest -= entries[index].count;
  }
  for (const PortName& name : active) {
    if (entries[index].names(name)) return name;
  }
  none_fits(setting, active);
}

// In the list's order, unless it lists those to leave out.
std::vector<PortName> listed(std::vector<PortName> active, const std::string& list) {
  if (list.empty()) return active;
  const std::string setting = "NVSHMEM_HCA_LIST=" + list;
  const bool inverted = list.starts_with('^');
  std::vector<PortName> kept = inverted ? active : std::vector<PortName>();
  for (const Entry& entry :
       parse_entries(list.substr(inverted), setting + " is not of the form [^]NAME[:PORT],...")) {
    const auto named = [&](const PortName& name) { return entry.names(name); };
    if (inverted) {
      std::erase_if(kept, named);
    } else {
      std::ranges::copy_if(active, std::back_inserter(kept), named);
    }
  }
  if (kept.empty()) none_fits(setting, active);
  return kept;
}

}  // namespace

PortName choose_port(const std::vector<PortName>& active, const PortWishes& wishes) {
  if (!wishes.mapping.empty()) return by_mapping(active, wishes);
  const std::vector<PortName> allowed = listed(active, wishes.list);
  std::vector<plugin::PciPlace> places(allowed.size());
  std::ranges::transform(allowed, places.begin(), &PortName::place);
  return allowed[plugin::nearest(places, wishes.in_turn ? plugin::PciPlace{} : wishes.gpu,
                                 wishes.node_rank)];
}

}  // namespace isomem::ibrc
