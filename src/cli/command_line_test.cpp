#include "cli/command_line.h"

#include <gtest/gtest.h>

#include "cli/test_run.h"
#include "testing/toy_llama.h"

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

TEST(CommandLine, AnEmptyWordIsNoDefault) {
  const Workplace here;
  for (const char* option :
       {"--kernel", "--op", "--precision", "--replay", "--with", "--runtime"}) {
    EXPECT_EQ(here.run({"fuzz", "--cases", "1", option, ""}).exit, 2) << option;
    EXPECT_EQ(here.run({"fuzz", "--cases", "1", option + std::string("=")}).exit, 2) << option;
  }
}

TEST(CommandLine, StrictFailsOnWhatIsLeftOpen) {
  const Workplace here;
  here.write("m.json", R"({"model_type": "llama"})");
  EXPECT_EQ(here.run({"check", ".", "--runtime", "flash-attention@2"}).exit, 0);
  EXPECT_EQ(here.run({"check", ".", "--runtime", "flash-attention@2", "--strict"}).exit, 1);
}

TEST(CommandLine, WeightsThatWereGivenAreComparedOrStopAPass) {
  const Workplace here;
  for (const std::string folder : {"unnamed", "pickled", "both"})
    here.write(folder + "/config.json", ToyLlama().config());
  here.write("unnamed/model.safetensors", safetensors_file({{"net.0.query", {8, 8}}}));
  here.write("pickled/pytorch_model.bin", "PK\3\4");
  here.write("both/pytorch_model.bin", "PK\3\4");
  here.write("both/model.safetensors", safetensors_file(ToyLlama().transformers_tensors()));
  EXPECT_EQ(here.run({"check", "unnamed"}).exit, 2);
  EXPECT_EQ(here.run({"check", "pickled"}).exit, 2);
  EXPECT_EQ(here.run({"check", "both"}).exit, 0);
  here.write("kvcontract.toml",
             "format = 1\n[deployments.a]\npaths = 'pickled'\nwaive.'pytorch_model.bin' = 'old'");
  EXPECT_EQ(here.run({"check"}).exit, 0);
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
