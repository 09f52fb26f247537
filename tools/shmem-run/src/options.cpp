// Parses and checks the command line.
#include "options.hpp"

#include <boost/lexical_cast/try_lexical_convert.hpp>
#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>
#include <boost/program_options/variables_map.hpp>

#include <fmt/core.h>

#include <iostream>
#include <limits>

namespace isomem::run {
namespace {

namespace po = boost::program_options;

constexpr int kMaxPes = 4096;

constexpr const char* kDebuggingHelp = R"(
Settings for finding a fault, given in the environment (shmem-info --all lists the others):
  NVSHMEM_CHECK=1            check the bounds of allocations and the addresses that kernels pass
  NVSHMEM_STALL_SECONDS=S    print a stall report when a call has waited S seconds
  NVSHMEM_TIMEOUT=S          end the job with a stall report when a call has waited S seconds
  NVSHMEM_DEBUG=INFO         log the heap, the proxy, and the route to each peer
While a job hangs, shmem-info --job PID shows what each PE is doing.
)";

// Removes and returns the program and its arguments. The program is the first word that is neither
// an option nor an option's value.
std::vector<std::string> take_command(std::vector<std::string>& words,
                                      const po::options_description& known) {
  auto word = words.begin();
  while (word != words.end() && word->starts_with('-') && *word != "--") {
    if (*word == "-np") *word = "-n";  // As mpirun spells it.
    const auto* option = known.find_nothrow(word->substr(word->starts_with("--") ? 2 : 0), false);
    ++word;
    if (word != words.end() && option != nullptr && option->semantic()->min_tokens() > 0) ++word;
  }
  std::vector<std::string> command(word + (word != words.end() && *word == "--" ? 1 : 0),
                                   words.end());
  words.erase(word, words.end());
  return command;
}

void check_options(const Options& options, const po::variables_map& given) {
  const auto require = [](bool holds, const std::string& complaint) {
    if (!holds) throw std::invalid_argument(complaint);
  };
  require(given.count("profile") + given.count("finish-profile") == 0 || !options.profile.empty(),
          "a profile needs the name of a folder");
  if (given.count("finish-profile") != 0) {
    return require(given.size() == 1 && options.command.empty(),
                   "--finish-profile takes no program and no other option");
  }
  require(given.count("virtual-gpus") == 0 ||
              (options.virtual_gpus >= 1 && options.virtual_gpus <= kMaxPes),
          fmt::format("--virtual-gpus {}: the number of GPUs must be from 1 to {}",
                      options.virtual_gpus, kMaxPes));
  require(!options.is_launcher || given.count("nodes") == 0, "--nodes needs -n N");
  require(given.count("pes") != 0 || options.is_launcher,
          "say how many PEs to start, with -n N before the program");
  require(options.pes >= 1 && options.pes <= kMaxPes,
          fmt::format("-n {}: the number of PEs must be from 1 to {}", options.pes, kMaxPes));
  require(given.count("nodes") == 0 || (options.nodes >= 1 && options.nodes <= options.pes),
          fmt::format("--nodes {}: the number of nodes must be from 1 to the number of PEs, {}",
                      options.nodes, options.pes));
  require(options.grace_seconds >= 0, "--grace takes a number of seconds");
  int64_t seed = 0;
  require(options.seed.empty() ||
              (boost::conversion::try_lexical_convert(options.seed, seed) && seed >= 0),
          fmt::format("--sanitize={}: a seed is a whole number, as in a report", options.seed));
  require(!options.command.empty(), "no program to run");
}

}  // namespace

std::optional<Options> parse_options(std::vector<std::string> words) {
  Options options;
  po::options_description known("Options", 100);
  auto add = known.add_options();
  add("pes,n", po::value(&options.pes)->value_name("N"), "start N PEs");
  add("nodes", po::value(&options.nodes)->value_name("K"),
      "treat the PEs as K nodes, in blocks of ranks");
  add("virtual-gpus", po::value(&options.virtual_gpus)->value_name("N"),
      "show N GPUs, mapped round-robin onto the real ones");
  add("no-mps", "start no MPS daemon, even if PEs outnumber GPUs");
  add("grace", po::value(&options.grace_seconds)->value_name("SECONDS"),
      "how long the other PEs may run after one fails (default 4)");
  add("keep-going", "never end the other PEs after one fails");
  add("sanitize", po::value(&options.seed)->implicit_value("", "")->value_name("[=SEED]"),
      "find missing fences, quiets and barriers; --sanitize=SEED repeats a run's order");
  add("profile", po::value(&options.profile)->value_name("DIR"),
      "write trace.json and report.html in DIR");
  add("finish-profile", po::value(&options.profile)->value_name("DIR"),
      "run nothing; write the profile of a job that was killed");
  add("help,h", "show this text");
  add("version", "show the version");

  options.command = take_command(words, known);
  const int style = po::command_line_style::default_style & ~po::command_line_style::allow_guessing;
  po::variables_map given;
  po::store(po::command_line_parser(words).options(known).style(style).run(), given);
  po::notify(given);

  if (given.count("help") != 0) {
    std::cout << "Usage: shmem-run -n N [OPTION...] PROGRAM [ARG...]\n"
                 "       shmem-run --virtual-gpus N [OPTION...] COMMAND [ARG...]\n"
                 "Runs PROGRAM as N PEs on this machine, or a COMMAND that starts its own.\n\n"
              << known << kDebuggingHelp;
    return std::nullopt;
  }
  if (given.count("version") != 0) {
    std::cout << "shmem-run (Isomem) " ISOMEM_PROJECT_VERSION "\n";
    return std::nullopt;
  }
  options.mps = given.count("no-mps") == 0;
  options.sanitizes = given.count("sanitize") != 0;
  options.is_launcher = given.count("pes") == 0 && given.count("virtual-gpus") != 0;
  if (options.is_launcher) options.pes = 1;
  check_options(options, given);
  if (given.count("keep-going") != 0) options.grace_seconds = std::numeric_limits<double>::max();
  return options;
}

}  // namespace isomem::run
