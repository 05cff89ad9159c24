#include <gtest/gtest.h>

#include <set>

#include "cli/test_run.h"
#include "testing/toy_llama.h"

namespace kvcontract {
namespace {

// `json` is the config, and `text` what is said about it.
class Toys : public testing::Test, public Workplace {
 protected:
  Ran toy_of(const std::string& keys, std::vector<std::string> words = {}) {
    words.insert(words.begin(), {"toy", write("model.json", '{' + keys + '}')});
    return run(words);
  }
};

const std::string equal_heads =
    R"("model_type": "llama", "num_hidden_layers": 32, "hidden_size": 4096, "num_attention_heads": 32,
       "vocab_size": 32000, "eos_token_id": [31999], "rms_norm_eps": 1e-5)";

TEST_F(Toys, TellApartWhatTheModelDoesNot) {
  const Ran toy = toy_of(equal_heads);
  ASSERT_EQ(toy.exit, 0) << toy.text;
  const auto size = [&](const char* key) { return toy.json[key].integer(); };
  const std::int64_t query_heads = size("num_attention_heads");
  const std::set sizes{size("num_hidden_layers"),
                       size("hidden_size"),
                       query_heads,
                       size("num_key_value_heads"),
                       size("head_dim"),
                       size("intermediate_size"),
                       size("vocab_size"),
                       size("hidden_size") / query_heads,
                       query_heads / size("num_key_value_heads"),
                       query_heads * size("head_dim")};
  EXPECT_EQ(sizes.size(), 10U);
  EXPECT_LT(*sizes.rbegin(), 2000);
  EXPECT_LT(toy.json["eos_token_id"].list()[0].integer(), size("vocab_size"));
  EXPECT_EQ(toy.json["rms_norm_eps"], 1e-5);

  const std::string hidden =
      "equal head counts hide attention_head_count in place of attention_head_count_kv";
  const std::size_t of_toy = toy.text.find("the toy cannot reveal");
  EXPECT_LT(toy.text.find(hidden), of_toy);
  EXPECT_EQ(toy.text.find(hidden, of_toy), std::string::npos);
  EXPECT_NE(toy.text.find("key_length in place of value_length", of_toy), std::string::npos);
}

TEST_F(Toys, GoAloneToStandardOutputAndPassTheirCheck) {
  const std::vector<std::string> deployment{"--runtime", "flashinfer", "--set",
                                            "tensor_parallel=2"};
  std::vector<std::string> words = deployment;
  words.insert(words.begin(), "toy");
  std::ostringstream config;
  std::ostringstream notes;
  ASSERT_EQ(run_command_line(words, {config, notes}), Exit::holds) << notes.str();
  words[0] = "check";
  words.push_back(write("config.json", config.str()));
  const Ran checked = run(words);
  EXPECT_EQ(checked.exit, 0) << checked.text;
  EXPECT_EQ(checked.json["model"]["layers"].list()[0]["key_length"], 64);
}

TEST_F(Toys, KeepEachKindOfLayerInTheSourcesKeys) {
  const Ran toy = toy_of(R"("model_type": "gemma4", "vision_config": {"hidden_size": 2304},
    "text_config": {"num_hidden_layers": 8, "hidden_size": 2304, "layer_types": [
    "sliding_attention", "sliding_attention", "sliding_attention", "sliding_attention",
    "full_attention", "sliding_attention", "sliding_attention", "full_attention"]})");
  const Value& text = toy.json["text_config"];
  ASSERT_EQ(toy.exit, 0) << toy.text;
  EXPECT_EQ(text["num_hidden_layers"].integer(), std::ssize(text["layer_types"].list()));
  EXPECT_EQ(text["layer_types"].list()[4], "full_attention");
  EXPECT_NE(text["head_dim"], text["global_head_dim"]);
  EXPECT_LT(text["sliding_window"].integer(), text["max_position_embeddings"].integer());
  EXPECT_EQ(toy.json["vision_config"]["hidden_size"], 2304);
}

TEST_F(Toys, HaveTheSizesThatAreSet) {
  const Ran toy = toy_of(R"("model_type": "gpt2", "n_layer": 12, "n_head": 12, "n_embd": 768)",
                         {"--set", "key_length=64", "--set", "block_count=2"});
  ASSERT_EQ(toy.exit, 0) << toy.text;
  EXPECT_EQ(toy.json["n_layer"], 2);
  EXPECT_EQ(toy.json["n_embd"].integer(), 64 * toy.json["n_head"].integer());
  EXPECT_FALSE(toy.json["num_key_value_heads"].is_known());
}

TEST_F(Toys, OfAGgufFileAreConfigs) {
  write("model.gguf", gguf_file(ToyLlama().gguf_keys(), ToyLlama().gguf_tensors()));
  const Ran toy = run({"toy", "model.gguf"});
  EXPECT_EQ(toy.json["model_type"], "llama") << toy.text;
  EXPECT_TRUE(toy.says("model.gguf is no config"));
}

TEST_F(Toys, AreNotWrittenIfNoneWillDo) {
  const Ran broken = toy_of(
      equal_heads, {"--set", "attention_head_count=5", "--set", "attention_head_count_kv=3"});
  EXPECT_EQ(broken.exit, 1);
  EXPECT_TRUE(broken.says("heads-share-kv-heads"));
  EXPECT_FALSE(broken.json.is_known());
  EXPECT_TRUE(toy_of(equal_heads, {"--set", "kv_lora_rank=8"})
                  .says("no toy of this model can have this kv_lora_rank"));
  EXPECT_TRUE(toy_of(R"("model_type": "mamba")").says("has no attention"));
  EXPECT_EQ(toy_of(R"("model_type": "unheard_of")").exit, 2);
}

}  // namespace
}  // namespace kvcontract
