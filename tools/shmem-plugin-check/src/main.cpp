// shmem-plugin-check: the conformance suite for a transport or bootstrap plugin.
#include <dlfcn.h>
#include <isomem/component/inventory.h>

#include <cstdlib>
#include <isomem/support/text.hpp>
#include <span>
#include <string_view>

#include "suites.hpp"

namespace isomem::check {
namespace {

constexpr const char* kUsage =
    "usage: shmem-plugin-check [--strict] [--only CHECK]... [--timeout SECONDS] PATH\n"
    "\n"
    "Checks the transport or bootstrap plugin at PATH, and prints a line for each check.\n"
    "Start it with the plugin's launcher to check a bootstrap that needs one.\n"
    "\n"
    "  --strict           count warnings as failures\n"
    "  --only CHECK       run this check, by the name in its line; may be repeated\n"
    "  --timeout SECONDS  how long one check may take (60)\n"
    "\n"
    "Exit code: 0 if nothing failed, 1 if a check failed, 2 if none could run.\n";

Options parse(std::span<char*> words) {
  Options options;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string_view whole = words[i];
    const size_t equals = whole.starts_with("--") ? whole.find('=') : std::string::npos;
    const std::string word(whole.substr(0, equals));
    const auto value = [&]() -> std::string_view {
      if (equals != std::string::npos) return whole.substr(equals + 1);
      if (++i == words.size()) throw std::runtime_error(fmt::format("{} needs a value", word));
      return words[i];
    };
    if (word == "--help" || word == "-h") {
      std::fputs(kUsage, stdout);
      std::exit(0);
    } else if (word == "--strict") {
      options.strict = true;
    } else if (word == "--only") {
      options.only.emplace_back(value());
    } else if (word == "--timeout") {
      const std::string_view text = value();
      options.timeout = std::chrono::seconds(support::parse_number<int>(text).value_or(0));
      if (options.timeout.count() < 1) {
        throw std::runtime_error(fmt::format("--timeout takes whole seconds, not {}", text));
      }
    } else if (word.starts_with('-') || !options.path.empty()) {
      throw std::runtime_error(fmt::format("did not expect {}; see --help", word));
    } else {
      options.path = word.find('/') == std::string::npos ? "./" + word : word;
    }
  }
  if (options.path.empty()) throw std::runtime_error("give a plugin's path; see --help");
  return options;
}

template <class Entry>
Entry* find_entry(void* library, const char* name) {
  return reinterpret_cast<Entry*>(dlsym(library, name));
}

int check_plugin(const Options& options, const isomem_services& services) {
  void* library = dlopen(options.path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error(dlerror());
  auto* transport = find_entry<decltype(isomem_transport_entry)>(library, "isomem_transport_entry");
  auto* bootstrap = find_entry<decltype(isomem_bootstrap_entry)>(library, "isomem_bootstrap_entry");
  if (transport == nullptr && bootstrap == nullptr) {
    throw std::runtime_error(fmt::format(
        "{} exports neither isomem_transport_entry nor isomem_bootstrap_entry", options.path));
  }
  Report report(options);
  if (transport != nullptr) check_transport(transport(), services, options, report);
  if (bootstrap != nullptr) check_bootstrap(bootstrap(), services, options, report);
  const int code = report.finish();
  for (const std::string& name : options.only) {
    if (code == 0 && !report.has_seen(name))
      throw std::runtime_error(fmt::format("no check is called {}", name));
  }
  return code;
}

}  // namespace
}  // namespace isomem::check

int main(int argc, char** argv) {
  struct Run {
    std::span<char*> words;
    int code = 2;
  } run{{argv + 1, argv + argc}};
  // The PEs of a check share this host, so they need no other interface.
  setenv("NVSHMEM_SOCKET_IFNAME", "lo", 0);
  setenv("NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME", "lo", 0);
  // A transport that the user has not named may refuse to open, in favour of a faster one.
  setenv("NVSHMEM_REMOTE_TRANSPORT", "checked", 0);
  const auto visit = [](void* context, const isomem_services* services) {
    Run& state = *static_cast<Run*>(context);
    try {
      state.code = isomem::check::check_plugin(isomem::check::parse(state.words), *services);
    } catch (const std::exception& failure) {
      std::fprintf(stderr, "shmem-plugin-check: %s\n", failure.what());
    }
  };
  isomem_error error;
  if (isomem_runtime_with_services(visit, &run, &error) != ISOMEM_OK) {
    std::fprintf(stderr, "shmem-plugin-check: %s\n", error.message);
  }
  return run.code;
}
