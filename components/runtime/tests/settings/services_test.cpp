// Tests the services table, and what PE 0 prints about the settings at init.
#include "loader/services.hpp"

#include <isomem/component/inventory.h>

#include <isomem/support/services.hpp>

#include "helpers.hpp"

namespace isomem::runtime {
namespace {

TEST(Services, ReadTheEnvironmentWhenMade) {
  setenv("NVSHMEM_MAX_TEAMS", "7", 1);
  setenv("SOME_LAUNCHER", " As=Set ", 1);
  const Services services;
  unsetenv("NVSHMEM_MAX_TEAMS");
  unsetenv("SOME_LAUNCHER");
  EXPECT_EQ(support::setting(services.table(), "NVSHMEM_MAX_TEAMS"), "7");
  EXPECT_EQ(support::setting(services.table(), "SOME_LAUNCHER"), " As=Set ");
  EXPECT_EQ(support::setting(Services().table(), "SOME_LAUNCHER"), std::nullopt);
}

TEST(Services, CanPutOffErrorsAndThenNameThemAll) {
  const Services services(
      std::nothrow,
      Settings({Environment{{"NVSHMEM_MAX_TEAMS", "many"}, {"NVSHMEM_CHECK", "loud"}}}));
  EXPECT_EQ(support::setting(services.table(), "NVSHMEM_MAX_TEAMS"), "256");
  const support::Error error = error_from([&] { services.check(); });
  EXPECT_CONTAINS(error.what(), "NVSHMEM_MAX_TEAMS=\"many\"");
  EXPECT_CONTAINS(error.what(), "NVSHMEM_CHECK=\"loud\"");
}

TEST(Services, AgreeOnValuesRatherThanSpellings) {
  const auto agreed = [](const Environment& variables) {
    return Services(variables).agreed_settings();
  };
  EXPECT_EQ(agreed({}), agreed({{"NVSHMEM_SYMMETRIC_SIZE", "1024m"},
                                {"NVSHMEM_DEBUG", "INFO"},
                                {"NVSHMEM_NODE_NAME", "left"}}));
  EXPECT_CONTAINS(agreed({{"NVSHMEM_SYMMETRIC_SIZE", "2k"}}), "NVSHMEM_SYMMETRIC_SIZE=2048\n");
  EXPECT_CONTAINS(agreed({{"NVSHMEM_REMOTE_TRANSPORT", "a\nb"}}), "_TRANSPORT=a\\x0ab\n");
}

TEST(Services, AreAvailableToTools) {
  std::optional<std::string> seen;
  const auto look = [](void* out, const isomem_services* services) {
    *static_cast<std::optional<std::string>*>(out) = support::setting(*services, "NVSHMEM_CHECK");
  };
  setenv("NVSHMEM_CHECK", "yes", 1);
  support::check(isomem_runtime_with_services, +look, &seen);
  unsetenv("NVSHMEM_CHECK");
  EXPECT_EQ(seen, "1");
}

TEST(Announce, SuggestsTheSettingThatWasMeant) {
  EXPECT_EQ(announcement({{"NVSHMEM_SYMETRIC_SIZE", "1G"}}),
            "isomem: PE 0: warning: NVSHMEM_SYMETRIC_SIZE is not a setting; did you mean "
            "NVSHMEM_SYMMETRIC_SIZE?\n");
  EXPECT_CONTAINS(announcement({{"NVSHMEM_DEBGU", "info"}}), "did you mean NVSHMEM_DEBUG?");
  EXPECT_CONTAINS(announcement({{"nvshmem_check", "1"}}), "did you mean NVSHMEM_CHECK?");
  EXPECT_CONTAINS(announcement({{"NVSHMEM_REMOTE_TRANPSORTS", "x"}}), "NVSHMEM_REMOTE_TRANSPORT?");
}

TEST(Announce, SuggestsASettingWithLikeWords) {
  for (const auto& [typed, meant] :
       std::map<std::string, std::string>{{"SYMMETRIC_HEAP_SIZE", "SYMMETRIC_SIZE"},
                                          {"TRANSPORT", "REMOTE_TRANSPORT"},
                                          {"ENABLE_IBGDA", "IB_ENABLE_IBGDA"},
                                          {"P2P_DISABLE", "DISABLE_P2P"}}) {
    EXPECT_CONTAINS(announcement({{"NVSHMEM_" + typed, "1"}}), "mean NVSHMEM_" + meant + "?");
  }
}

TEST(Announce, IsSilentAboutOtherPeoplesVariables) {
  for (const char* name :
       {"HOME", "ROOT", "DIR", "PREFIX", "LIB_DIR", "ACME_QP_DEPTH", "UCX_DEBUG", "MPI_SUPPORT",
        "IB_MTU", "PATH", "BOOTSTRAP_FOLDER", "DISABLE_NCCL", "IBGDA_NUM_DCI", ""}) {
    EXPECT_EQ(announcement({{std::string("NVSHMEM_") + name, "anything"}}), "") << name;
  }
}

TEST(Announce, PrintsWhatWasAskedFor) {
  EXPECT_CONTAINS(announcement({{"NVSHMEM_VERSION", "on"}}), "Isomem " ISOMEM_PROJECT_VERSION);
  EXPECT_CONTAINS(announcement({{"NVSHMEM_DEBUG", "VERSION"}}), "Isomem " ISOMEM_PROJECT_VERSION);
  EXPECT_CONTAINS(announcement({{"NVSHMEM_INFO", "1"}}), "\n  NVSHMEM_MAX_TEAMS=256\n");
  EXPECT_CONTAINS(announcement({{"NVSHMEM_DEBUG", "INFO"}, {"NVSHMEM_DISABLE_NCCL", "1"}}),
                  "NVSHMEM_DISABLE_NCCL is ignored");
}

std::string signature_in_hex(const std::string& key, const std::string& message) {
  const Services services(Environment{});
  uint8_t signature[ISOMEM_SIGNATURE_BYTES];
  services.table().sign(nullptr, key.data(), key.size(), message.data(), message.size(), signature);
  std::string hex;
  for (const uint8_t byte : signature)
    hex += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
  return hex;
}

TEST(Sign, GivesTheAnswersOfRfc4231) {
  std::string counting;
  for (char byte = 1; byte <= 25; ++byte) counting += byte;
  const std::string long_key(131, '\xaa');
  EXPECT_EQ(signature_in_hex(std::string(20, '\x0b'), "Hi There"),
            "b0344c61d8db38535ca8afceaf0bf12b881dc200c9833da726e9376c2e32cff7");
  EXPECT_EQ(signature_in_hex("Jefe", "what do ya want for nothing?"),
            "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
  EXPECT_EQ(signature_in_hex(std::string(20, '\xaa'), std::string(50, '\xdd')),
            "773ea91e36800e46854db8ebd09181a72959098b3ef8c122d9635514ced565fe");
  EXPECT_EQ(signature_in_hex(counting, std::string(50, '\xcd')),
            "82558a389a443c0ea4cc819899f2083a85f0faa3e578f8077a2e3ff46729665b");
  EXPECT_EQ(signature_in_hex(std::string(20, '\x0c'), "Test With Truncation").substr(0, 32),
            "a3b6167473100ee06e0c796c2955552b");
  EXPECT_EQ(signature_in_hex(long_key, "Test Using Larger Than Block-Size Key - Hash Key First"),
            "60e431591ee0b67f0d8a26aacbf5b77f8e0bc6213728c5140546040f0ee37f54");
  EXPECT_EQ(signature_in_hex(long_key,
                             "This is a test using a larger than block-size key and a larger than "
                             "block-size data. The key needs to be hashed before being used by the "
                             "HMAC algorithm."),
            "9b09ffa71b942fcb27635fbcd5b0e944bfdc63644f0713938a7f51535c3a35e2");
}

}  // namespace
}  // namespace isomem::runtime
