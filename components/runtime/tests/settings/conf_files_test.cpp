// The configuration files: their order, their syntax, and what is said of a line that is wrong.
#include <fstream>
#include <isomem/support/services.hpp>
#include <random>

#include "helpers.hpp"

namespace isomem::runtime {
namespace {

class ConfFiles : public ::testing::Test {
 protected:
  std::string write(const std::string& name, const std::string& text) {
    const std::string path = folder_.path() + "/" + name;
    std::ofstream(path, std::ios::binary) << text;
    return path;
  }

  support::Configuration read(const std::string& text) {
    return support::read_configuration(
        without_default_files({{"NVSHMEM_CONF_FILE", write("job", text)}}));
  }

  ScratchFolder folder_;
};

TEST_F(ConfFiles, TheDefaultsAreTheSystemFileAndThenTheUsers) {
  write(".nvshmem.conf", "NVSHMEM_A=home");
  const support::Configuration found = support::read_configuration({{"HOME", folder_.path()}});
  ASSERT_EQ(found.files.size(), 2U);
  EXPECT_EQ(found.files[0].path, "/etc/nvshmem.conf");
  EXPECT_EQ(found.value_of("NVSHMEM_A"), "home");
}

TEST_F(ConfFiles, ALaterOneWinsAndEachWinsOverTheEnvironment) {
  const std::string site = write("site", "NVSHMEM_B=site\nNVSHMEM_C=site\nNVSHMEM_D=site\n");
  const std::string home = write("home", "NVSHMEM_C=home\nNVSHMEM_D=home\n");
  const std::string job = write("job", "NVSHMEM_D=first\nNVSHMEM_D=job\nNVSHMEM_E=job\n");
  Environment environment{{"ISOMEM_CONF_FILES", site + ":" + home},
                          {"NVSHMEM_CONF_FILE", job},
                          {"ISOMEM_ENV_WINS", "NVSHMEM_X, NVSHMEM_E"}};
  for (const char* name : {"A", "B", "C", "D", "E"})
    environment["NVSHMEM_" + std::string(name)] = "env";
  const support::Configuration found = support::read_configuration(environment);
  std::string values;
  for (const char* name : {"A", "B", "C", "D", "E"}) {
    values += found.value_of("NVSHMEM_" + std::string(name)) + " ";
  }
  EXPECT_EQ(values, "env site home job env ");
  EXPECT_EQ(found.origins, (Environment{{"NVSHMEM_B", site + ":1"},
                                        {"NVSHMEM_C", home + ":1"},
                                        {"NVSHMEM_D", job + ":2"}}));
}

TEST_F(ConfFiles, EveryWayToWriteALineGivesItsValue) {
  std::mt19937 random(7);
  const auto one_of = [&](const std::vector<std::string>& choices) {
    return choices[random() % choices.size()];
  };
  for (int round = 0; round < 200; ++round) {
    const std::string end = one_of({"\n", "\r\n", "\r"});
    const std::string quote = one_of({"", "\"", "'"});
    const std::string value = one_of({"1 GiB", "=eth0", "^a,b", "a#b", "/caf\xc3\xa9", "k=v", ""});
    std::string text = one_of({"", "\xef\xbb\xbf"});
    for (const std::string& piece : {one_of({"", "# NVSHMEM_B=1", " \t"}), end, one_of({"", "  "}),
                                     one_of({"", "export ", "export\t "}), std::string("NVSHMEM_A"),
                                     one_of({"=", " = ", "\t="}), quote, value, quote,
                                     one_of({"", " ", " # it's $5", "\t#"}), one_of({"", end})}) {
      text += piece;
    }
    const support::Configuration found = read(text);
    EXPECT_EQ(found.value_of("NVSHMEM_A"), value) << text;
    EXPECT_EQ(found.origins, (Environment{{"NVSHMEM_A", folder_.path() + "/job:2"}})) << text;
    EXPECT_TRUE(found.files[0].problems.empty()) << text;
  }
  EXPECT_EQ(read("NVSHMEM_A='$a #b'").value_of("NVSHMEM_A"), "$a #b");
}

TEST_F(ConfFiles, ALineThatCannotBeReadIsNamedAndSkipped) {
  for (const auto& [line, why] :
       std::map<std::string, std::string>{{"NVSHMEM_A", "not of the form"},
                                          {"NVSHMEM_A: 1", "not of the form"},
                                          {"setenv NVSHMEM_A=1", "not of the form"},
                                          {"NCCL_DEBUG=INFO", "begin with NVSHMEM_"},
                                          {"NVSHMEM_A=\"1", "not closed"},
                                          {"NVSHMEM_A='1' 2", "more follows"},
                                          {"export NVSHMEM_A=1 NVSHMEM_C=2", "two assignments"},
                                          {"NVSHMEM_A=\"$NCCL_IB_HCA\"", "no shell"},
                                          {"NVSHMEM_CONF_FILE=/other", "only the environment"},
                                          {std::string("N\0V\0", 4), "UTF-8"}}) {
    const support::Configuration found = read("\r\n#\r\n" + line + "\r\nNVSHMEM_B=1");
    EXPECT_EQ(found.origins, (Environment{{"NVSHMEM_B", folder_.path() + "/job:4"}})) << line;
    ASSERT_EQ(found.files[0].problems.size(), 1U) << line;
    EXPECT_CONTAINS(found.files[0].problems[0], folder_.path() + "/job:3: ");
    EXPECT_CONTAINS(found.files[0].problems[0], why);
  }
}

TEST_F(ConfFiles, InitWarnsOfWhatItCouldNotRead) {
  const auto output_for = [](const std::string& path) {
    return announcement({{"NVSHMEM_CONF_FILE", path}});
  };
  const std::string absent = folder_.path() + "/absent";
  EXPECT_EQ(announcement({{"ISOMEM_CONF_FILES", absent}}), "");
  EXPECT_CONTAINS(output_for(absent), "warning: " + absent + " cannot be read: No such file");
  EXPECT_CONTAINS(output_for(folder_.path()), "cannot be read: Is a directory");
  EXPECT_CONTAINS(output_for(write("big", std::string(2 << 20, '#'))),
                  "cannot be read: File too large");
  EXPECT_CONTAINS(output_for(write("job", "\nwhat")),
                  "warning: " + folder_.path() + "/job:2: the line");
  EXPECT_CONTAINS(output_for(write("job", "NVSHMEM_DEBGU=1")),
                  "/job:1: NVSHMEM_DEBGU is not a setting");
  EXPECT_CONTAINS(error_from([&] { output_for(write("job", "NVSHMEM_MAX_TEAMS=x")); }).what(),
                  "/job:1: NVSHMEM_MAX_TEAMS=\"x\" is not a number");
}

TEST_F(ConfFiles, ReachComponentsAndPlugins) {
  setenv("NVSHMEM_CONF_FILE", write("job", "NVSHMEM_MAX_TEAMS=\nNVSHMEM_ACME_MODE=Fast").c_str(),
         1);
  setenv("NVSHMEM_MAX_TEAMS", "7", 1);
  const Services services;
  unsetenv("NVSHMEM_CONF_FILE");
  unsetenv("NVSHMEM_MAX_TEAMS");
  EXPECT_EQ(support::setting(services.table(), "NVSHMEM_MAX_TEAMS"), "256");
  EXPECT_EQ(support::setting(services.table(), "NVSHMEM_ACME_MODE"), "Fast");
}

}  // namespace
}  // namespace isomem::runtime
