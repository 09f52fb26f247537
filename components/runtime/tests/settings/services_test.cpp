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

TEST(Services, AreLentToTools) {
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

TEST(Sign, GivesTheAnswersOfRfc2202) {
  std::string counting;
  for (char byte = 1; byte <= 25; ++byte) counting += byte;
  const std::string long_key(80, '\xaa');
  EXPECT_EQ(signature_in_hex(std::string(20, '\x0b'), "Hi There"),
            "b617318655057264e28bc0b6fb378c8ef146be00");
  EXPECT_EQ(signature_in_hex("Jefe", "what do ya want for nothing?"),
            "effcdf6ae5eb2fa2d27416d5f184df9c259a7c79");
  EXPECT_EQ(signature_in_hex(std::string(20, '\xaa'), std::string(50, '\xdd')),
            "125d7342b9ac11cd91a39af48aa17b4f63f175d3");
  EXPECT_EQ(signature_in_hex(counting, std::string(50, '\xcd')),
            "4c9007f4026250c6bc8414f9bf50c86c2d7235da");
  EXPECT_EQ(signature_in_hex(std::string(20, '\x0c'), "Test With Truncation"),
            "4c1a03424b55e07fe7f27be1d58bb9324a9a5a04");
  EXPECT_EQ(signature_in_hex(long_key, "Test Using Larger Than Block-Size Key - Hash Key First"),
            "aa4ae5e15272d00e95705637ce8a3b55ed402112");
  EXPECT_EQ(
      signature_in_hex(long_key,
                       "Test Using Larger Than Block-Size Key and Larger Than One Block-Size Data"),
      "e8e99d0f45237d786d6bbaa7965c7808bbff1a91");
}

}  // namespace
}  // namespace isomem::runtime
