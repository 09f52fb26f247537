// shmem-info --job: prints what each PE of a running job is doing.
#include "job.hpp"

#include <fmt/core.h>
#include <isomem/component/runtime.h>
#include <isomem/support/escape.hpp>

#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <stdexcept>
#include <vector>

namespace isomem::info {
namespace {

// Lists `pid` and its descendants, breadth first.
std::vector<int> process_tree(int pid) {
  std::multimap<int, int> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const int child = std::atoi(entry.path().filename().c_str());
    std::string line;
    if (child == 0 || !std::getline(std::ifstream(entry.path() / "stat"), line)) continue;
    char state = 0;
    int parent = 0;
    std::istringstream(line.substr(line.rfind(')') + 1)) >> state >> parent;
    children.emplace(parent, child);
  }
  std::vector<int> tree{pid};
  for (size_t next = 0; next < tree.size(); ++next) {
    while (auto child = children.extract(tree[next])) tree.push_back(child.mapped());
  }
  return tree;
}

}  // namespace

void print_job(std::ostream& out, int pid) {
  std::string text;
  const auto keep = [](void* to, const char* status) { *static_cast<std::string*>(to) = status; };
  std::string problem =
      fmt::format("process {} is not a PE between init and finalize, and has not started one", pid);
  for (const int process : process_tree(pid)) {
    // A PE that is stuck may not answer, but any other PE can report on the whole job.
    isomem_error error;
    if (isomem_runtime_inspect(process, keep, &text, &error) != ISOMEM_OK) problem = error.message;
    if (!text.empty()) break;
  }
  if (text.empty()) throw std::runtime_error(problem);
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) out << support::for_terminal(line) << '\n';
}

}  // namespace isomem::info
