// What the build leaves in modules/, beside the test program.
#pragma once

#include <filesystem>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <string>

namespace modules {

inline std::string path_of(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / "modules" / name;
}

inline std::string read_file(const std::string& name) {
  std::ifstream file(path_of(name), std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path_of(name));
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace modules
