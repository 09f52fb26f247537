// shmem-bench's entry point, which turns errors into a message and an exit status.
#include <fmt/core.h>
#include <iostream>

#include "output/print.hpp"
#include "run.hpp"

int main(int argc, char** argv) {
  using namespace isomem::bench;
  try {
    const std::optional<Options> options = parse_options({argv + 1, argv + argc});
    const ExitStatus status = options ? run_benchmarks(*options, {argv, argv + argc}) : kSuccess;
    if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
    return status;
  } catch (const std::invalid_argument& error) {
    print_message(fmt::format("{}; see shmem-bench --help", error.what()));
    return kBadUsage;
  } catch (const std::exception& error) {
    print_message(error.what());
    return kFailure;
  }
}
