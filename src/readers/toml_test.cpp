#include "readers/toml.h"

#include "readers/test_support.h"

namespace kvcontract {
namespace {

std::string toml_refusal(const std::string& line) {
  try {
    parse_toml("format = 1\n" + line + "\n", "c.toml");
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

TEST(Toml, KeepsEveryCharacterAndItsColumn) {
  const Value keys = parse_toml(
      "format = 1 # é\n\"clé\" = ['éя߿ก、한ﬁ😀', 7]\nwrapped = \"\"\"a \\\n  "
      "été\"\"\"\n",
      "c.toml");
  EXPECT_EQ(keys["clé"].list()[0], "éя߿ก、한ﬁ😀");
  EXPECT_EQ(keys["clé"].list()[1].origin()->place(), "c.toml:2:22");
  EXPECT_EQ(keys["wrapped"], "a été");
}

TEST(Toml, RefusesLettersOutsideStrings) {
  for (const char* line : {"é = 1", "[café]", "a = 1é", "a = 1\"é\"", "a = [、]", "a = trueﬁ",
                           "a = \"\"\"\\é\"\"\"", "a = '\xC3'", "[.a]"})
    EXPECT_THAT(toml_refusal(line), HasSubstr("not valid TOML")) << line;
  EXPECT_THAT(toml_refusal("[café]"), HasSubstr("saw 'é'"));
}

TEST(Toml, NeverTakesAPrivateCharacterForALetter) {
  EXPECT_EQ(parse_toml("format = 1\na = '\U001000E9'", "c.toml")["a"], "\U001000E9");
  EXPECT_THAT(toml_refusal("a = 'é\U001000E9'"), HasSubstr("private use"));
}

}  // namespace
}  // namespace kvcontract
