#include "readers/yaml.h"

#include <gtest/gtest.h>

#include "readers/formats.h"

namespace kvcontract {
namespace {

Value yaml_keys(const std::string& text) {
  return read_document(Input::in_memory("s.yaml", text)).keys;
}

TEST(Yaml, TypesPlainWordsAndKeepsTheirPlaces) {
  const Value keys =
      yaml_keys("\xEF\xBB\xBF# serve\r\ntp: 4\r\ncache:\r\n  dtype: \"8\"\r\n  reuse: true\r\n");
  EXPECT_EQ(keys["tp"], Value(4));
  EXPECT_EQ(keys["cache"]["dtype"], Value("8"));
  EXPECT_EQ(keys["cache"]["reuse"].origin()->place(), "s.yaml:5:10");
  EXPECT_EQ(keys["cache"]["reuse"].origin()->key, "cache.reuse");
}

TEST(Yaml, TakesCapitals) {
  EXPECT_EQ(read_document(Input::in_memory("S.YAML", "a: TRUE")).keys["a"], Value(true));
}

TEST(Yaml, HasTheBooleansOfPyYaml) {
  EXPECT_EQ(yaml_keys("a: [no, Off, yes, ON, 'no', n]")["a"].literal(),
            R"([false, false, true, true, "no", "n"])");
}

TEST(Yaml, AScalarOfSeveralLinesIsUnderlinedWithinItsFirst) {
  EXPECT_EQ(yaml_keys("a: |\n  two\n  lines\n")["a"].origin()->span->byte_count, 1);
}

TEST(Yaml, MergeKeysSupplyWhatIsNotStated) {
  const Value keys = yaml_keys("base: &base {tp: 2, pp: 3}\n<<: *base\ntp: 4\n");
  EXPECT_EQ(keys["tp"], Value(4));
  EXPECT_EQ(keys["pp"], Value(3));
}

TEST(Yaml, RefusesWhatIsAmbiguousOrEndless) {
  EXPECT_THROW(yaml_keys("tp: 2\ntp: 4\n"), InputError);
  EXPECT_THROW(yaml_keys("a: &a [*a]\n"), InputError);
  EXPECT_THROW(yaml_keys("a: [1\n"), ForeignFile);
  EXPECT_THROW(yaml_keys("tp: 2\n---\ntp: 4\n"), ForeignFile);
  EXPECT_EQ(yaml_keys("# one\n---\ntp: +32_768\n---\n")["tp"], Value(32768));
  EXPECT_THROW(yaml_keys("- 1\n"), ForeignFile);
}

}  // namespace
}  // namespace kvcontract
