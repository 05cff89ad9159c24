#include <fmt/core.h>
#include <gtest/gtest.h>

#include "cli/test_run.h"
#include "testing/toy_llama.h"

namespace kvcontract {
namespace {

using Ids = std::vector<std::string>;

// The config of ToyLlama, with `edits` in place of its own keys.
std::string toy_config(const Value::Map& edits = {}) {
  Value::Map keys = edits;
  keys.insert({{"model_type", "llama"},
               {"num_hidden_layers", 3},
               {"hidden_size", 240},
               {"num_attention_heads", 20},
               {"num_key_value_heads", 4},
               {"vocab_size", 768},
               {"max_position_embeddings", 896}});
  std::string text;
  for (const auto& [key, value] : keys) {
    if (value.is_known())
      text += fmt::format(",\n\"{}\": {}", key,
                          key.ends_with("_config") ? value.text() : value.literal());
  }
  return '{' + text.substr(1) + '}';
}

using Packer = TestTensor (*)(const std::string& name, std::int64_t rows, std::int64_t columns);

TestTensor unpacked(const std::string& name, std::int64_t rows, std::int64_t columns) {
  return {name + ".weight", {rows, columns}};
}

std::vector<TestTensor> toy_tensors(Packer pack = unpacked) {
  std::vector<TestTensor> tensors = {{"model.embed_tokens.weight", {768, 240}}};
  for (int layer = 0; layer < 3; ++layer) {
    for (const auto& [name, rows] : {std::pair("q", 240), {"k", 48}, {"v", 48}, {"o", 240}}) {
      tensors.push_back(
          pack(fmt::format("model.layers.{}.self_attn.{}_proj", layer, name), rows, 240));
    }
  }
  return tensors;
}

Ran check_toy(const Value::Map& edits, const std::vector<TestTensor>& tensors = toy_tensors()) {
  const Workplace here;
  here.write("config.json", toy_config(edits));
  here.write("model.safetensors", safetensors_file(tensors));
  return here.run({"check", "."});
}

TEST(Weights, NameTheKeyThatIsWrong) {
  EXPECT_EQ(check_toy({}).exit, 0);
  const std::tuple<const char*, Value, const char*> edits[] = {
      {"num_key_value_heads", 20, "set num_key_value_heads to 4"},
      {"num_key_value_heads", Value(), "set num_key_value_heads to 4"},
      {"num_attention_heads", 7, "set num_attention_heads to 20"},
      {"head_dim", 24, "set head_dim to 12"},
      {"hidden_size", 480, "set hidden_size to 240"},
      {"num_hidden_layers", 2, "set num_hidden_layers to 3"},
      {"num_hidden_layers", 5, "set num_hidden_layers to 3"},
      {"vocab_size", 769, "set vocab_size to 768"}};
  for (const auto& [key, value, fix] : edits) {
    const Ran ran = check_toy({{key, value}});
    ASSERT_EQ(ran.rules("error").size(), 1U) << ran.text;
    EXPECT_EQ(ran.json["findings"].list()[0]["fix"], Value(fix)) << ran.text;
  }
}

TEST(Weights, ShowATieAsATie) {
  // 2 KV heads of 24 channels would have the same projections as 4 of 12.
  const Ran ran = check_toy({{"num_key_value_heads", 2}});
  const Value::List& causes = ran.json["findings"].list()[0]["causes"].list();
  ASSERT_EQ(causes.size(), 2U) << ran.text;
  for (const Value& cause : causes) EXPECT_EQ(cause["confidence"], Value("possible"));
  EXPECT_TRUE(ran.says("num_key_value_heads to 4") && ran.says("num_attention_heads to 10"))
      << ran.text;
}

TEST(Weights, NameNoValueThatTheyDoNotShow) {
  // Without grouped heads, every count that divides the width has the same projections.
  const Packer square = [](const std::string& name, std::int64_t, std::int64_t width) {
    return unpacked(name, width, width);
  };
  const Ran ran = check_toy({{"num_attention_heads", 7}, {"num_key_value_heads", Value()}},
                            toy_tensors(square));
  EXPECT_TRUE(
      ran.says("help: set num_attention_heads to the model's own value; the shapes allow 1, 2, 3"))
      << ran.text;
}

TEST(Weights, OneOddTensorBlamesNoKey) {
  std::vector<TestTensor> tensors = toy_tensors();
  tensors[6].shape[0] = 96;
  const Ran ran = check_toy({}, tensors);
  EXPECT_EQ(ran.rules("error"), Ids{"weight-shape"});
  EXPECT_TRUE(ran.says("`model.layers.1.self_attn.k_proj.weight` is 96x240")) << ran.text;
}

TEST(Weights, MayBeMissing) {
  std::vector<TestTensor> tensors = toy_tensors();
  tensors.erase(tensors.begin() + 6);
  EXPECT_TRUE(check_toy({}, tensors).says("no `self_attn.k_proj` in layer 1"));
  tensors.erase(tensors.begin() + 5, tensors.begin() + 8);
  EXPECT_TRUE(check_toy({}, tensors).says("no weights for layer 1"));
}

TEST(Weights, AreComparedThroughTheirPacking) {
  using Name = const std::string&;
  using Count = std::int64_t;
  const std::pair<const char*, Packer> packings[] = {
      {R"({"quant_method": "awq", "bits": 4})",
       [](Name n, Count r, Count c) {
         return TestTensor{n + ".qweight", {c, r / 8}, "i32"};
       }},
      {R"({"quant_method": "gptq", "bits": 8})",
       [](Name n, Count r, Count c) {
         return TestTensor{n + ".qweight", {c / 4, r}, "i32"};
       }},
      {R"({"quant_method": "fp8"})",
       [](Name n, Count r, Count c) {
         return TestTensor{n + ".weight", {r, c}, "f8e4m3fn"};
       }},
      {R"({"load_in_4bit": true})", [](Name n, Count r, Count c) {
         return TestTensor{n + ".weight", {r * c / 2, 1}, "u8"};
       }}};
  for (const auto& [quantization, pack] : packings) {
    const Ran sound = check_toy({{"quantization_config", quantization}}, toy_tensors(pack));
    EXPECT_TRUE(sound.exit == 0 && !sound.says("not checked")) << sound.text;
    const Ran edited = check_toy(
        {{"quantization_config", quantization}, {"num_key_value_heads", 20}}, toy_tensors(pack));
    EXPECT_EQ(edited.rules("error"), Ids{"kv-head-count"}) << edited.text;
  }
  const Ran unknown = check_toy({{"quantization_config", R"({"quant_method": "new"})"}},
                                toy_tensors(packings[0].second));
  EXPECT_TRUE(unknown.exit == 2 && unknown.says("packed in a way that we do not know"))
      << unknown.text;
}

TEST(Weights, BoundTheTokenizer) {
  const Workplace here;
  here.write("config.json", toy_config());
  here.write("tokenizer.json",
             R"({"model": {"vocab": {"a": 0}}, "added_tokens": [{"id": 768, "content": "b"}]})");
  EXPECT_EQ(here.run({"check", "."}).rules("error"), Ids{"tokenizer-fits-vocabulary"});
}

TEST(Weights, OfAConversionAreComparedWithItsSource) {
  const Workplace here;
  here.write("model.gguf", gguf_file(ToyLlama().gguf_keys(), ToyLlama().gguf_tensors()));
  const auto check_with = [&](const Value::Map& edits) {
    here.write("config.json", toy_config(edits));
    return here.run({"check", "config.json", "model.gguf"});
  };
  EXPECT_EQ(check_with({}).exit, 0);
  EXPECT_TRUE(check_with({{"num_hidden_layers", 2}}).says("help: set num_hidden_layers to 3"));
  EXPECT_EQ(check_with({{"model_type", "mistral"}, {"sliding_window", 896}}).exit, 0);
  EXPECT_EQ(check_with({{"model_type", "mistral"}, {"sliding_window", 100}}).rules("error"),
            Ids{"window"});
  const Ran rope = check_with({{"rope_theta", 500000.0}});
  EXPECT_EQ(rope.rules("error"), Ids{"rope"});
  EXPECT_TRUE(rope.says("help: set llama.rope.freq_base to 500000")) << rope.text;
  EXPECT_TRUE(check_with({{"num_key_value_heads", 20}}).says("help: set num_key_value_heads to 4"));
}

TEST(Weights, ThatAreNotAllThere) {
  const Workplace here;
  here.write("config.json", toy_config());
  const std::vector<TestTensor> tensors = toy_tensors();
  here.write("model-00001-of-00002.safetensors",
             safetensors_file({tensors.begin(), tensors.begin() + 5}));
  EXPECT_EQ(here.run({"check", "."}).rules("error"), Ids{"missing-shard"});
  here.write("model-00002-of-00002.safetensors",
             safetensors_file({tensors.begin() + 5, tensors.end()}).header);
  const Ran cut = here.run({"check", "."});
  EXPECT_TRUE(cut.exit == 2 && cut.says("cut short")) << cut.text;
  EXPECT_EQ(here.run({"check", ".", "--headers-only"}).exit, 0);
}

}  // namespace
}  // namespace kvcontract
