#include <gtest/gtest.h>

#include "cli/test_run.h"
#include "core/text.h"

namespace kvcontract {
namespace {

Ran fuzz_with(std::string_view line) {
  std::vector<std::string> words{"fuzz"};
  for (const std::string_view word : split(line, ' ')) {
    words.push_back(word.starts_with("fixtures/") ? std::filesystem::absolute(word).string()
                                                  : std::string(word));
  }
  return Workplace().run(words);
}

TEST(FuzzCommand, SaysWhatAPassCovered) {
  const Ran run = fuzz_with(
      "--seed 1 --cases 60 --op decode --with window,sinks --without shared-prefix --set "
      "key_length=24,40 --set cache_dtype=half --jobs 2");
  EXPECT_EQ(run.exit, 0);
  for (const char* words :
       {"decode 60", "key_length 24-40", "dtypes       f16\n", "sinks, window\n",
        "shared-prefix, softcap", "every property held in 60 cases"}) {
    EXPECT_TRUE(run.says(words)) << words << '\n' << run.text;
  }
}

TEST(FuzzCommand, TakesSizesFromTheModelAndTheRuntimesFiles) {
  const Ran run = fuzz_with(
      "fixtures/shortfin/model.json fixtures/shortfin/mended.json --seed 1 --cases 10 --op append");
  EXPECT_EQ(run.exit, 0);
  EXPECT_EQ(run.json["runtime"]["name"], "shortfin");
  EXPECT_EQ(run.json["fuzz"]["cases"], 10);
  const Value& sizes = run.json["fuzz"]["reached"]["sizes"];
  EXPECT_EQ(sizes["attention_head_count_kv"].plain(), "[8, 8]");
  EXPECT_EQ(sizes["block_size"].plain(), "[16, 16]");
}

TEST(FuzzCommand, DoesNotPassOverAFaultyDeploymentInSilence) {
  const Ran run = fuzz_with("fixtures/shortfin/model.json fixtures/shortfin/server.json --cases 1");
  EXPECT_TRUE(run.says("`kvcontract check` fails on this deployment")) << run.text;
}

TEST(FuzzCommand, ReplaysACase) {
  const Ran run = fuzz_with("--kernel simd --replay case-v1,block_size=4,num_blocks=3,seq_lens=9");
  EXPECT_EQ(run.exit, 0);
  EXPECT_TRUE(run.says("seq_len 9,")) << run.text;
}

TEST(FuzzCommand, SaysWhyItCannotRun) {
  const std::pair<const char*, const char*> refusals[] = {
      {"--kernel smid", "did you mean `simd`?"},
      {"--op encode", "there is no operation `encode`"},
      {"--with windows", "did you mean `window`?"},
      {"--precision f8", "there is no precision `f8`"},
      {"--cases 0", "--cases"},
      {"--time nan", "--time"},
      {"--seed -1", "--seed"},
      {"--jobs 0", "--jobs"},
      {"--set key_length=64,0", "must be a whole number"},
      {"--set max_seq_len=1,2", "takes one value"},
      {"--set cache_dtype=q8_0", "the kernels cannot take `q8_0`"},
      {"--set attention_head_count=6 --set attention_head_count_kv=4 --op roll",
       "do not divide among 4"},
      {"fixtures/shortfin/model.json --set tensor_parallel=3 --op roll", "heads-divide-ranks"},
      {"no-such-model.gguf", "no-such-model.gguf"},
      {"--kernel simd --op roll", "it has no operation"},
      {"--replay fixtures/shortfin/model.json", "this is no case"},
      {"--replay no-such.case", "cannot be opened"},
  };
  for (const auto& [line, words] : refusals) {
    const Ran run = fuzz_with(line);
    EXPECT_EQ(run.exit, 2) << line;
    EXPECT_TRUE(run.says(words)) << line << '\n' << run.text;
  }
}

}  // namespace
}  // namespace kvcontract
