// Tests how each type of setting is parsed.
#include <random>
#include <set>

#include "helpers.hpp"
#include "loader/services.hpp"

namespace isomem::runtime {
namespace {

// The value that a component would see, or the error.
std::string read_as(const std::string& name, const std::string& typed) {
  try {
    const Services services(Environment{{"NVSHMEM_" + name, typed}});
    const char* value =
        services.table().setting(services.table().context, ("NVSHMEM_" + name).c_str());
    return value != nullptr ? value : "(unset)";
  } catch (const support::Error& error) {
    EXPECT_EQ(error.status(), ISOMEM_ERROR_INVALID_VALUE);
    EXPECT_CONTAINS(error.what(), "NVSHMEM_" + name + "=\"");
    return error.what();
  }
}

std::string read_size(const std::string& typed) { return read_as("SYMMETRIC_SIZE", typed); }

TEST(Sizes, AllSpellingsOfOneGibibyteAreEqual) {
  for (const char* typed : {"1G", "1g", "1GB", "1GiB", "1 GiB", "1Gi", "1024m", "1073741824",
                            "1073741824B", "  1G ", "1G\r", "\t1gib \r\n", "01.0G", "+1G"}) {
    EXPECT_EQ(read_size(typed), "1073741824") << typed;
  }
}

TEST(Sizes, FractionsAreExactAndRoundUp) {
  EXPECT_EQ(read_size("1.5G"), "1610612736");
  EXPECT_EQ(read_size(".5m"), "524288");
  EXPECT_EQ(read_size("3.1M"), "3250586");
  EXPECT_EQ(read_size("1.00000000000000000000000000001k"), "1025");
  EXPECT_EQ(read_size("9007199254740993"), "9007199254740993");
  EXPECT_EQ(read_size("9223372036854775807"), "9223372036854775807");
}

TEST(Sizes, AgreeWithWideArithmetic) {
  std::mt19937_64 random(5);
  for (int round = 0; round < 200; ++round) {
    const uint64_t thousandths = 1 + (random() >> (10 + random() % 50));
    const size_t power = 1 + random() % 4;
    const std::string typed = std::to_string(thousandths / 1000) + "." +
                              std::to_string(1000 + thousandths % 1000).substr(1) + "_kmgt"[power];
    const __uint128_t bytes = ((__uint128_t{thousandths} << (10 * power)) + 999) / 1000;
    if (bytes > INT64_MAX) {
      EXPECT_CONTAINS(read_size(typed), "is too large");
    } else {
      EXPECT_EQ(read_size(typed), std::to_string(static_cast<uint64_t>(bytes))) << typed;
    }
  }
}

TEST(Sizes, ExponentsAgreeWithWrittenZeros) {
  std::mt19937_64 random(6);
  for (int round = 0; round < 100; ++round) {
    const std::string digits = std::to_string(1 + random() % 999999);
    const size_t zeros = random() % 13;
    const std::string plain = digits + std::string(zeros, '0');
    EXPECT_EQ(read_size("." + digits + "e+" + std::to_string(plain.size())), plain);
    EXPECT_EQ(read_size(plain + "E-" + std::to_string(zeros)), digits);
  }
}

TEST(Sizes, WrongOnesNameTheVariableAndTheFault) {
  EXPECT_CONTAINS(read_size("1,5G"), "NVSHMEM_SYMMETRIC_SIZE=\"1,5G\" is ambiguous");
  EXPECT_CONTAINS(read_size("1,024"), "is ambiguous");
  EXPECT_CONTAINS(read_size("-1G"), "is negative");
  EXPECT_CONTAINS(read_size("1.5"), "is a fraction of a byte");
  for (const char* typed : {"big", "G", ".", ".G", "nan", "inf", "--1", "0x", "0xg"}) {
    EXPECT_CONTAINS(read_size(typed), "is not a number");
  }
  for (const char* typed :
       {"1G500M", "1e", "1e99", "2**30", "1 000", "1.2.3G", "1P", "1G B", "1Gb ib"}) {
    EXPECT_CONTAINS(read_size(typed), "has an unknown unit");
  }
  for (const char* typed : {"9223372036854775808", "18446744073709551617", "8388608T", "1e19",
                            "0x10000000000000000", "8388607.9999999999999T"}) {
    EXPECT_CONTAINS(read_size(typed), "is too large");
  }
  EXPECT_CONTAINS(read_size("1\n\x1b[2J"), "\"1\\x0a\\x1b[2J\"");
}

TEST(Values, Booleans) {
  for (const char* typed : {"1", "true", "YES", "On\r"}) EXPECT_EQ(read_as("CHECK", typed), "1");
  for (const char* typed : {"0", "False", " no", "OFF"}) EXPECT_EQ(read_as("CHECK", typed), "0");
  for (const char* typed : {"maybe", "-", "1.5", "yes on"}) {
    EXPECT_CONTAINS(read_as("CHECK", typed), "is not a boolean");
  }
  EXPECT_EQ(read_as("VERSION", "3.4.5"), "0");
}

TEST(Values, Integers) {
  EXPECT_EQ(read_as("IB_GID_INDEX", "-1"), "-1");
  EXPECT_EQ(read_as("IB_SL", " 015\r"), "15");
  for (const char* typed : {"-1", "16", "18446744073709551617"}) {
    EXPECT_CONTAINS(read_as("IB_SL", typed), "is outside the range 0 to 15");
  }
  for (const char* typed : {"1.5", "1k", "1s"}) {
    EXPECT_CONTAINS(read_as("IB_SL", typed), "is not a whole number");
  }
}

TEST(Values, Seconds) {
  EXPECT_EQ(read_as("TIMEOUT", ".250"), "0.25");
  EXPECT_EQ(read_as("TIMEOUT", "030 s"), "30");
  EXPECT_EQ(read_as("LINK_TIMEOUT", "45s"), "45");
  EXPECT_CONTAINS(read_as("TIMEOUT", "-1"), "is negative");
  EXPECT_CONTAINS(read_as("TIMEOUT", "5m"), "is not a number of seconds");
  EXPECT_CONTAINS(read_as("TIMEOUT", "0,5"), "is ambiguous");
  EXPECT_CONTAINS(read_as("TIMEOUT", "99999999999999999999"), "is too large");
}

TEST(Values, NamesTakeAnyCaseAndPathsKeepTheirs) {
  EXPECT_EQ(read_as("HEAP_KIND", "SysMem\r"), "sysmem");
  EXPECT_CONTAINS(read_as("HEAP_KIND", "host"), "is not one of device, sysmem");
  EXPECT_EQ(read_as("REMOTE_TRANSPORT", " UCX "), "ucx");
  EXPECT_EQ(read_as("REMOTE_TRANSPORT", "/Opt/My.so\r"), "/Opt/My.so");
}

TEST(Values, BlankOnesGetTheDefault) {
  EXPECT_EQ(read_size(" \r"), "1073741824");
  EXPECT_EQ(read_as("MAX_TEAMS", ""), "256");
  EXPECT_EQ(read_as("STALL_SECONDS", ""), "60");
  for (const char* name : {"CUMEM_GRANULARITY", "BOOTSTRAP", "REMOTE_TRANSPORT", "HEAP_KIND"}) {
    EXPECT_EQ(read_as(name, ""), "(unset)");
  }
}

TEST(Table, HasEachNameOnce) {
  std::set<std::string_view> names;
  for (const Setting& row : settings_table())
    EXPECT_TRUE(names.insert(row.name).second) << row.name;
}

}  // namespace
}  // namespace isomem::runtime
