// Whatever bytes a string holds, json_text gives ASCII that a strict parser reads back.
#include <gtest/gtest.h>

#include <algorithm>
#include <boost/json/parse.hpp>
#include <isomem/support/json.hpp>
#include <random>

namespace isomem::support {
namespace {

TEST(JsonText, EscapesKeysAndValues) {
  EXPECT_EQ(json_text({{"</script>", "\"\\\n\x7f\xc3\xa9\xf0\x9f\x98\x80\xff"}}),
            R"({"\u003c/script>":"\"\\\n\u007f\u00e9\ud83d\ude00\ufffd"})");
}

TEST(JsonText, ACutSequenceDoesNotSwallowTheClosingQuote) {
  EXPECT_EQ(json_text({"\xf0\x9f", 1, nullptr}), R"(["\ufffd\ufffd",1,null])");
}

TEST(JsonText, RandomBytesKeepTheirAsciiCharacters) {
  const auto is_not_ascii = [](unsigned char byte) { return byte >= 0x80; };
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    std::string bytes(random() % 16, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random());
    const std::string text = json_text(boost::json::value(bytes));
    EXPECT_TRUE(std::ranges::none_of(text, is_not_ascii));
    EXPECT_EQ(text.find('<'), std::string::npos);

    const boost::json::string parsed = boost::json::parse(text).as_string();
    std::string kept(parsed.begin(), parsed.end());
    std::erase_if(kept, is_not_ascii);
    std::erase_if(bytes, is_not_ascii);
    EXPECT_EQ(kept, bytes);
  }
}

}  // namespace
}  // namespace isomem::support
