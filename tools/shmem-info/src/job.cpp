#include "job.hpp"

#include <isomem/component/runtime.h>

#include <filesystem>
#include <fstream>
#include <isomem/support/error.hpp>
#include <map>
#include <sstream>
#include <vector>

#include "escape.hpp"

namespace isomem::info {
namespace {

// The process itself, then its descendants, nearest first.
std::vector<int> family_of(int pid) {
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
  std::vector<int> family{pid};
  for (size_t next = 0; next < family.size(); ++next) {
    while (auto child = children.extract(family[next])) family.push_back(child.mapped());
  }
  return family;
}

}  // namespace

void print_job(std::ostream& out, int pid) {
  std::string text;
  const auto keep = [](void* kept, const char* told) { *static_cast<std::string*>(kept) = told; };
  std::string problem = "process " + std::to_string(pid) +
                        " is not a PE between init and finalize, and has not started one";
  for (const int process : family_of(pid)) {
    // If this PE is the one that is stuck, the next can still tell.
    isomem_error error;
    if (isomem_runtime_inspect(process, keep, &text, &error) != ISOMEM_OK) problem = error.message;
    if (!text.empty()) break;
  }
  if (text.empty()) throw std::runtime_error(problem);
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) out << for_terminal(line) << '\n';
}

}  // namespace isomem::info
