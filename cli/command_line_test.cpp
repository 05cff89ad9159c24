#include "cli/command_line.h"

#include <gtest/gtest.h>

#include "cli/test_run.h"

namespace kvcontract {
namespace {

TEST(CommandLine, BadUsageIsExitTwoAndNamesTheFlag) {
  const Workplace here;
  here.write("m.json", R"({"model_type": "llama"})");
  const std::pair<std::vector<std::string>, const char*> mistakes[] = {
      {{"--set", "blok_size=4"}, "did you mean `block_size`?"},
      {{"--set", "block_size=0"}, "must be a whole number from 1"},
      {{"--set", "cache_dtype=f17"}, "`f17` is not a dtype"},
      {{"--shape", "key_cache=4xfive"}, "`five` is neither a size nor a dtype"},
      {{"--shape", "keys=4"}, "paged has no tensor `keys`"},
      {{"--runtime", "shortfn"}, "did you mean `shortfin`?"},
      {{"--runtime", "shortfin@1"}, "has no release `1`"},
      {{"--output", "report.doc"}, "must end in"},
      {{"--output", "nowhere/report.json"}, "cannot be written"},
      {{"--contracts", "nowhere"}, "cannot be listed"},
      {{"--", "-tp", "2"}, "say which with --runtime"},
      {{"--frobnicate"}, "--frobnicate"}};
  for (auto [words, message] : mistakes) {
    words.insert(words.begin(), {"check", "m.json"});
    const Ran ran = here.run(words);
    EXPECT_TRUE(ran.exit == 2 && ran.says(message)) << message << '\n' << ran.text;
  }
}

TEST(CommandLine, StrictFailsOnWhatIsLeftOpen) {
  const Workplace here;
  here.write("m.json", R"({"model_type": "llama"})");
  here.write("pytorch_model.bin", "PK\3\4");
  EXPECT_EQ(here.run({"check", "."}).exit, 0);
  EXPECT_EQ(here.run({"check", ".", "--strict"}).exit, 1);
}

TEST(CommandLine, ReportExitsZeroWhateverTheVerdict) {
  const Workplace here;
  here.write("m.json", R"({"model_type": "llama", "num_key_value_heads": 5})");
  const Ran ran = here.run({"report", "m.json", "--format", "json"});
  EXPECT_EQ(ran.exit, 0);
  EXPECT_EQ(ran.json["verdict"], Value("fail"));
  EXPECT_EQ(parse_json(ran.text, "standard output"), ran.json);
}

TEST(CommandLine, UsersTextStaysText) {
  const Workplace here;
  here.write("\x1b[31m\xff.json", R"({"model_type": "\u001b[2J\n\u202e"})");
  const Ran ran = here.run({"check", "."});
  EXPECT_FALSE(ran.says("\x1b") || ran.says("\xff") || ran.says("\xE2\x80\xAE")) << ran.text;
  EXPECT_EQ(ran.json["unchecked"].list()[0]["subject"], Value("\x1b[31m\\xff.json"));
}

TEST(CommandLine, ListsAndShowsContracts) {
  const Workplace here;
  EXPECT_TRUE(here.run({"contracts"}).says("shortfin"));
  EXPECT_TRUE(here.run({"contracts", "paged"}).says("[tensors.key_cache]"));
  EXPECT_TRUE(here.run({"contracts", "gguf.llama"}).says("[gguf.llama]"));
  EXPECT_EQ(here.run({"contracts", "nothing"}).exit, 2);
}

}  // namespace
}  // namespace kvcontract
