#include "readers/toml.h"

#include "readers/packed_toml.h"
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

void expect_same_places(const Value& unpacked, const Value& parsed) {
  EXPECT_EQ(unpacked.origin()->place(), parsed.origin()->place());
  EXPECT_EQ(unpacked.origin()->key, parsed.origin()->key);
  EXPECT_EQ(unpacked.written_at().line, parsed.written_at().line);
  if (!parsed.is(Value::Type::map)) return;
  for (const auto& [name, member] : parsed.map()) expect_same_places(unpacked[name], member);
  EXPECT_FALSE(unpacked["lacking"].is_known());
}

TEST(Toml, IsUnpackedAsItWasParsed) {
  static const std::string text =
      "format = 1\n'é' = 0.5\n[b]\nz = [true, 'x', { y = [] }]\nab = {}\na.c = ''\n";
  const Value parsed = parse_toml(text, "c.toml");
  static const std::string packed = pack_toml(parsed, text);
  const Value unpacked = unpack_toml(packed, text, "c.toml");
  expect_same_places(unpacked, parsed);
  EXPECT_EQ(unpacked, parsed);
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
