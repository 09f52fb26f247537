// Tests which plugins are chosen, and how broken ones are reported, with the fakes of
// fake_plugin.c.
#include "loader/plugin_loader.hpp"

#include <dlfcn.h>

#include <fstream>

#include "helpers.hpp"
#include "loader/services.hpp"

namespace isomem::runtime {
namespace {

std::string fakes(const std::string& rest) {
  return std::filesystem::canonical("/proc/self/exe").parent_path() / "settings-plugins" / rest;
}

// The good fakes are on the path unless the test gives one.
Services with_fakes(Environment environment) {
  environment.emplace("NVSHMEM_PLUGIN_PATH", fakes("good"));
  return Services(std::move(environment));
}

std::string bootstrap_for(const Environment& environment, const char* name = nullptr) {
  const isomem_bootstrap_plugin* plugin = choose_bootstrap(with_fakes(environment).table(), name);
  return plugin != nullptr ? plugin->name : "one PE";
}

std::string transports_for(const Environment& environment) {
  std::string names;
  for (const auto* plugin : transport_candidates(with_fakes(environment).table())) {
    names.append(plugin->name).append(" ");
  }
  return names;
}

support::Error transport_error(const std::string& wanted) {
  return error_from([&] { transports_for({{"NVSHMEM_REMOTE_TRANSPORT", wanted}}); });
}

std::string abi_text(int major, int minor) {
  return "ABI " + std::to_string(ISOMEM_ABI_MAJOR + major) + "." +
         std::to_string(ISOMEM_ABI_MINOR + minor);
}

TEST(Bootstrap, FollowsTheLauncher) {
  EXPECT_EQ(bootstrap_for({}), "one PE");
  EXPECT_EQ(bootstrap_for({{"SCORE_OF_pmi", "1"}}), "pmi");
  EXPECT_EQ(bootstrap_for({{"SCORE_OF_pmi", "1"}, {"SCORE_OF_pmix", "2"}, {"PMIX_RANK", "0"}}),
            "pmix");
  EXPECT_EQ(bootstrap_for({{"SCORE_OF_pmi", "3"}, {"SCORE_OF_pmix", "2"}, {"PMIX_RANK", "0"}}),
            "pmi");
}

TEST(Bootstrap, LoadsMpiOnlyWhenNothingElseServesALauncher) {
  const ScratchFolder folder;  // A copy that no other test has loaded.
  const std::string mpi = folder.path() + "/isomem_bootstrap_mpi.so";
  std::filesystem::copy_file(fakes("good/isomem_bootstrap_mpi.so"), mpi);
  Environment environment{{"NVSHMEM_PLUGIN_PATH", folder.path() + ":" + fakes("good")},
                          {"SCORE_OF_mpi", "9"}};
  EXPECT_EQ(bootstrap_for(environment), "one PE");
  environment.insert({{"PMI_SIZE", "4"}, {"SCORE_OF_pmi", "1"}});
  EXPECT_EQ(bootstrap_for(environment), "pmi");
  EXPECT_EQ(dlopen(mpi.c_str(), RTLD_LAZY | RTLD_NOLOAD), nullptr);
  environment.erase("SCORE_OF_pmi");
  EXPECT_EQ(bootstrap_for(environment), "mpi");
  EXPECT_NE(dlopen(mpi.c_str(), RTLD_LAZY | RTLD_NOLOAD), nullptr);
}

TEST(Bootstrap, ALauncherThatNoPluginServesIsAnError) {
  const auto refusal = [](const Environment& environment) {
    return std::string(error_from([&] { bootstrap_for(environment); }).what());
  };
  EXPECT_CONTAINS(refusal({{"OMPI_COMM_WORLD_SIZE", "4"}}),
                  "OMPI_COMM_WORLD_SIZE=4 shows that a launcher");
  EXPECT_CONTAINS(refusal({{"SLURM_STEP_NUM_TASKS", "2"}}), "\n  pmi: available, but does not see");
  EXPECT_CONTAINS(refusal({{"SLURM_STEP_NUM_TASKS", "1"}, {"PMI_SIZE", "8"}}), "PMI_SIZE=8");
  EXPECT_CONTAINS(refusal({{"TORCHELASTIC_RUN_ID", "x"}, {"WORLD_SIZE", "8"}}), "WORLD_SIZE=8");
  EXPECT_CONTAINS(refusal({{"PMIX_RANK", "0"}}), "PMIX_RANK shows");
  EXPECT_CONTAINS(refusal({{"PMIX_RANK", "0"}, {"SLURM_STEP_NUM_TASKS", "1"}}), "PMIX_RANK shows");

  EXPECT_EQ(bootstrap_for({{"OMPI_COMM_WORLD_SIZE", "1"}, {"PMIX_RANK", "0"}}), "one PE");
  EXPECT_EQ(bootstrap_for({{"SLURM_NTASKS", "8"}, {"WORLD_SIZE", "8"}}), "one PE");
  EXPECT_EQ(bootstrap_for({{"PMI_SIZE", "8"}, {"NVSHMEM_BOOTSTRAP", "None"}}), "one PE");
}

TEST(Bootstrap, IsChosenByNameOrPath) {
  const char* setting = "NVSHMEM_BOOTSTRAP";
  EXPECT_EQ(bootstrap_for({{setting, "MPI"}, {"SCORE_OF_pmi", "1"}}), "mpi");
  EXPECT_EQ(bootstrap_for({{setting, "MPI"}}, "pmi"), "pmi");
  EXPECT_EQ(bootstrap_for({{setting, fakes("good/isomem_bootstrap_pmix.so")}}), "pmix");
  for (const char* file :
       {"Mpi", "isomem_bootstrap_mpi.so", "nvshmem_bootstrap_mpi.so.3",
        "nvshmem_bootstrap_mpi.so.2.8.0", "/usr/local/nvshmem/lib/nvshmem_bootstrap_mpi.so",
        "/site/v1.2/nvshmem_bootstrap_mpich.so"}) {
    EXPECT_EQ(bootstrap_for({{setting, "plugin"}, {"NVSHMEM_BOOTSTRAP_PLUGIN", file}}), "mpi");
  }
  EXPECT_CONTAINS(error_from([&] {
                    bootstrap_for({{setting, "plugin"}});
                  }).what(),
                  "needs a name or path in NVSHMEM_BOOTSTRAP_PLUGIN");
}

TEST(Bootstrap, PmiIsPreferredOnlyWhereItsLauncherIs) {
  Environment environment{{"NVSHMEM_BOOTSTRAP", "PMI"}};
  EXPECT_EQ(bootstrap_for(environment), "one PE");
  environment.insert({{"PMIX_RANK", "0"}, {"SCORE_OF_pmix", "2"}});
  EXPECT_EQ(bootstrap_for(environment), "pmix");
  environment.insert({{"SCORE_OF_pmi", "1"}, {"NVSHMEM_BOOTSTRAP_PMI", "PMI-2"}});
  EXPECT_EQ(bootstrap_for(environment), "pmi");
  EXPECT_EQ(bootstrap_for({{"NVSHMEM_BOOTSTRAP", "PLUGIN"},
                           {"NVSHMEM_BOOTSTRAP_PLUGIN", "nvshmem_bootstrap_pmi2.so"},
                           {"SCORE_OF_pmi", "1"}}),
            "pmi");
  environment["SCORE_OF_pmi"] = "3";
  environment["NVSHMEM_BOOTSTRAP_PMI"] = "PMIX";
  EXPECT_EQ(bootstrap_for(environment), "pmix");
}

TEST(Transports, ComeByPriorityOrByName) {
  EXPECT_EQ(transports_for({}), "warp ibrc ");
  EXPECT_EQ(transports_for({{"NVSHMEM_REMOTE_TRANSPORT", "IBRC"}}), "ibrc ");
  EXPECT_EQ(transports_for({{"NVSHMEM_REMOTE_TRANSPORT", "ibdevx"}}), "ibrc ");
  EXPECT_EQ(transports_for({{"NVSHMEM_REMOTE_TRANSPORT", "none"}}), "");
  EXPECT_EQ(
      transports_for({{"NVSHMEM_REMOTE_TRANSPORT", "none"}, {"NVSHMEM_IB_ENABLE_IBGDA", "1"}}),
      "ibrc ");
  EXPECT_EQ(transports_for({{"NVSHMEM_REMOTE_TRANSPORT", "gpunetio"}}), "ibrc ");
  EXPECT_EQ(transports_for({{"NVSHMEM_REMOTE_TRANSPORT", "staged"}}), "warp ibrc ");
  EXPECT_STREQ(load_transport(with_fakes({}).table(), "warp")->name, "warp");
}

TEST(Transports, AnUnknownNameListsWhatThereIs) {
  const support::Error error = transport_error("pigeon");
  EXPECT_CONTAINS(error.what(), "\"pigeon\" (from NVSHMEM_REMOTE_TRANSPORT) was not found");
  EXPECT_CONTAINS(error.what(), "transport plugins in " + fakes("good"));
  EXPECT_CONTAINS(error.what(), "\n  ibrc: available\n  warp: available");
}

TEST(Plugins, OfANewerMinorOrAnotherMajorAreRefusedWithBothVersions) {
  const std::string ours = " and this library has " + abi_text(0, 0);
  const support::Error minor = transport_error(fakes("bad/isomem_transport_minor.so"));
  EXPECT_EQ(minor.status(), ISOMEM_ERROR_VERSION);
  EXPECT_CONTAINS(minor.what(), abi_text(0, 1) + ours);
  EXPECT_CONTAINS(transport_error(fakes("bad/isomem_transport_major.so")).what(),
                  abi_text(1, 0) + ours);
  EXPECT_CONTAINS(error_from([] {
                    bootstrap_for({{"NVSHMEM_PLUGIN_PATH", fakes("bad")}}, "older");
                  }).what(),
                  abi_text(-1, 0) + ours);
}

TEST(Plugins, ThatAreBrokenArePassedOverAndExplained) {
  const ScratchFolder folder;
  std::ofstream(folder.path() + "/isomem_transport_ibrc.so") << "hides the good one";
  std::filesystem::copy_file(fakes("good/isomem_bootstrap_pmi.so"),
                             folder.path() + "/isomem_transport_misnamed.so");
  const Environment environment{
      {"NVSHMEM_PLUGIN_PATH",
       folder.path() + "::" + fakes("absent") + ":" + fakes("bad") + ":" + fakes("good")}};
  EXPECT_CONTAINS(stderr_of([&] { EXPECT_EQ(transports_for(environment), "warp "); }),
                  "warning: passing over " + fakes("bad/isomem_transport_major.so"));

  const std::string list = describe_transports(with_fakes(environment).table());
  EXPECT_CONTAINS(list, "ibrc: cannot load: " + folder.path());
  EXPECT_CONTAINS(list, "misnamed: cannot load: it does not export isomem_transport_entry");
  EXPECT_CONTAINS(list, "hollow: cannot load: its table has no open");
  EXPECT_CONTAINS(list, "short: cannot load: its table has " +
                            std::to_string(offsetof(isomem_transport_plugin, progress)) + " bytes");
}

}  // namespace
}  // namespace isomem::runtime
