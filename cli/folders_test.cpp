#include <gtest/gtest.h>

#include "cli/test_run.h"
#include "testing/toy_llama.h"

namespace kvcontract {
namespace {

TEST(Folders, HoldSeveralDeployments) {
  const Workplace here;
  const ToyLlama toy;
  here.write("a.gguf", gguf_file(toy.gguf_keys(), toy.gguf_tensors()));
  here.write("b.gguf", gguf_file(ToyLlama{.kv_heads = 20}.gguf_keys(), toy.gguf_tensors()));
  here.write("mmproj.gguf", gguf_file({{"general.architecture", "clip"}}));
  here.write("notes.txt", "hello");
  const Ran ran = here.run({"check", "."});
  EXPECT_EQ(ran.exit, 1);
  ASSERT_EQ(ran.json["deployments"].list().size(), 2U);
  EXPECT_EQ(ran.json["deployments"].list()[0]["verdict"], Value("pass"));
  EXPECT_EQ(ran.json["deployments"].list()[1]["name"], Value("b.gguf"));
  EXPECT_TRUE(ran.says("mmproj.gguf (a projector)") && ran.says("notes.txt")) << ran.text;
}

TEST(Folders, KeepTheirOwnWeights) {
  const Workplace here;
  for (const auto& [folder, kv_heads] : {std::pair<std::string, std::int64_t>("a", 4), {"b", 20}}) {
    here.write(folder + "/config.json",
               R"({"model_type": "llama", "num_hidden_layers": 1, "hidden_size": 240,
                   "num_attention_heads": 20, "num_key_value_heads": )" +
                   std::to_string(kv_heads) + '}');
    here.write(
        folder + "/model.safetensors",
        safetensors_file({{"model.layers.0.self_attn.k_proj.weight", {12 * kv_heads, 240}}}));
  }
  const Ran ran = here.run({"check", "a", "b"});
  EXPECT_EQ(ran.exit, 0) << ran.text;
  EXPECT_EQ(here.run({"check", "a", "b/config.json", "--strict"}).exit, 1);

  std::filesystem::create_directory(here.path("empty"));
  EXPECT_TRUE(here.run({"check", "a", "empty"}).says("this folder is empty"));
  here.write("b/other.safetensors", "cut");
  EXPECT_EQ(here.run({"check", "a", "b"}).json["deployments"].list()[0]["verdict"], Value("pass"));
}

TEST(Folders, LendTheirConfigOnlyIfTheyHaveNoWeights) {
  const Workplace here;
  const ModelFile weights =
      safetensors_file({{"model.layers.0.self_attn.k_proj.weight", {4096, 4096}}});
  here.write("a/config.json", R"({"model_type": "llama", "num_hidden_layers": 1})");
  here.write("b/model.safetensors", weights);
  EXPECT_TRUE(here.run({"check", "a", "b"}).says("1 kind of weight"));
  here.write("a/model.safetensors", weights);
  const Ran ran = here.run({"check", "a", "b"});
  EXPECT_TRUE(ran.exit == 2 && ran.says("no config beside these weights")) << ran.text;
  EXPECT_EQ(here.run({"check", "a", "b/model.safetensors"}).exit, 0);
}

TEST(Folders, PairTheirOwnRuntimeFiles) {
  const Workplace here;
  for (const auto& [folder, shards] : {std::pair<std::string, std::string>("a", "2"), {"b", "3"}}) {
    here.write(folder + "/config.json", R"({"model_type": "llama"})");
    here.write(folder + "/serve.yaml", "tensor-parallel-size: " + shards);
  }
  const Ran ran = here.run({"check", "a", "b", "--runtime", "vllm"});
  ASSERT_EQ(ran.exit, 1) << ran.text;
  EXPECT_EQ(ran.json["deployments"].list()[0]["verdict"], Value("pass"));
}

TEST(Folders, ThatAPatternCannotReachDoNotPass) {
  const Workplace here;
  here.write("models/a/config.json", R"({"model_type": "llama"})");
  here.write("kvcontract.toml", "format = 1\n[deployments.all]\npaths = 'models/*/'");
  EXPECT_EQ(here.run({"check"}).exit, 0);
  std::filesystem::create_symlink("unmounted", here.path("models/b"));
  EXPECT_EQ(here.run({"check"}).exit, 2);
}

TEST(Folders, MayHoldAnyOtherJson) {
  const Workplace here;
  here.write("config.json", R"({"model_type": "llama"})");
  std::string vocabulary = R"({"layers": 0, "channels": 1)";
  for (int token = 2; token < 20000; ++token)
    vocabulary += ", \"t" + std::to_string(token) + "\": 2";
  here.write("vocab.json", vocabulary + '}');
  here.write("modules.json", R"([{"model": 1}])");
  here.write("other.json", R"({"model": 3, "architecture": [], "builder_config": 1})");
  const Ran ran = here.run({"check", ".", "--strict"});
  EXPECT_EQ(ran.exit, 0) << ran.text;
}

TEST(Folders, ThatCompareNothingDoNotPass) {
  const Workplace here;
  EXPECT_EQ(here.run({"check", "."}).json["verdict"], Value("unchecked"));
  here.write("other.json", R"({"a": 1})");
  EXPECT_EQ(here.run({"check", "."}).exit, 2);
  EXPECT_EQ(here.run({"check", "other.json", "--runtime", "paged"}).exit, 2);
}

TEST(Folders, AnUnknownFamilySaysWhatToSupply) {
  const Workplace here;
  here.write("config.json", R"({"model_type": "novel", "num_hidden_layers": 2})");
  const Ran ran = here.run({"report", "."});
  EXPECT_TRUE(ran.exit == 2 && ran.says("\"novel\" is not a family that we know") &&
              ran.says("--contracts"))
      << ran.text;
  const Ran stated =
      here.run({"report", ".", "--set", "block_count=2", "--set", "attention_head_count=6", "--set",
                "attention_head_count_kv=3", "--set", "key_length=8"});
  EXPECT_TRUE(stated.exit == 0 && stated.says("3 KV heads * (8 + 8)")) << stated.text;

  here.write("families/novel.toml", "format = 1\n[transformers.novel]\nextends = 'mistral'\n");
  EXPECT_EQ(here.run({"report", "config.json", "--contracts", "families"}).exit, 0);
}

TEST(Folders, AnUnknownWrapperOfAKnownModelIsFine) {
  const Workplace here;
  here.write("config.json", R"({"model_type": "novel_vl", "num_hidden_layers": 9,
                                "text_config": {"model_type": "mistral", "num_hidden_layers": 2}})");
  EXPECT_EQ(here.run({"report", "."}).json["model"]["layers"].list().size(), 2U);
}

}  // namespace
}  // namespace kvcontract
