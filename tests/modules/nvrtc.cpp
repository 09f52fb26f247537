#include "nvrtc.hpp"

#include <nvrtc.h>

#include <memory>

#include "files.hpp"

namespace modules {
namespace {

void check_nvrtc(nvrtcResult result) {
  if (result != NVRTC_SUCCESS) throw std::runtime_error(nvrtcGetErrorString(result));
}

std::string with_version(const Compilation& compilation) {
  return "#include <isomem/abi/base.h>\n#undef ISOMEM_ABI_MAJOR\n#undef ISOMEM_ABI_MINOR"
         "\n#define ISOMEM_ABI_MAJOR " +
         std::to_string(compilation.major) + "\n#define ISOMEM_ABI_MINOR " +
         std::to_string(compilation.minor) + "\n" + compilation.source + "\n";
}

std::string fetch(nvrtcProgram program, nvrtcResult (*size_of)(nvrtcProgram, size_t*),
                  nvrtcResult (*get)(nvrtcProgram, char*)) {
  size_t bytes = 0;
  check_nvrtc(size_of(program, &bytes));
  std::string text(bytes, '\0');
  check_nvrtc(get(program, text.data()));
  return text;
}

}  // namespace

std::string compile(const Compilation& compilation) {
  nvrtcProgram program = nullptr;
  check_nvrtc(nvrtcCreateProgram(&program, with_version(compilation).c_str(), "module.cu", 0,
                                 nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(&program,
                                                                            nvrtcDestroyProgram);
  std::vector<std::string> options = compilation.options;
  options.push_back("-arch=sm_" + std::to_string(compilation.architecture));
  options.push_back("-I" + path_of("include"));
  std::vector<const char*> words(options.size());
  for (size_t i = 0; i < options.size(); ++i) words[i] = options[i].c_str();

  const nvrtcResult result =
      nvrtcCompileProgram(program, static_cast<int>(words.size()), words.data());
  const std::string log = fetch(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog);
  if (log.size() > 1) throw std::runtime_error(log);
  check_nvrtc(result);
  return fetch(program, nvrtcGetCUBINSize, nvrtcGetCUBIN);
}

std::vector<std::string> options_for_cuda_headers() {
  return {"-I" CUDA_INCLUDE_FOLDER, "-I" CUDA_INCLUDE_FOLDER "/cccl"};
}

}  // namespace modules
