// One small config for each kind of rule. scripts/conformance/transformers_caches.py compares
// every family with transformers itself.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include "language/family_scope.h"
#include "readers/json.h"

namespace kvcontract {
namespace {

// Each layer as "KV heads x key length + value length / window", or its kind if it stores nothing.
std::string cache_of_config(const std::string& json) {
  static Library library;
  const Document document = read_json(Input::in_memory("config.json", json));
  const RecognisedModel file =
      recognise_model(library, *dialect_of(library, document), document, {});
  Evaluation evaluation;
  FamilyScope scope(evaluation, file, {});
  if (const auto missing = scope.missing()) {
    const Value why = scope.get("declines");
    return why.is(Value::Type::text) ? why.text() : "lacks " + missing->quantities[0];
  }
  std::string text;
  for (const Layer& layer : scope.model().layers) {
    const TokenStore* cache = layer.cache();
    if (!text.empty()) text += ' ';
    text += cache ? fmt::format("{}x{}+{}", cache->kv_heads, cache->key_length, cache->value_length)
                  : std::string(to_string(layer.kind));
    if (cache && cache->mask.is_local()) text += fmt::format("/{}", cache->mask.tokens);
  }
  return text;
}

// Of three layers and 12 query heads, whose share of the embedding is 20.
std::string cache_of_type(const std::string& model_type, const std::string& keys = "") {
  return cache_of_config(fmt::format(
      R"({{"model_type": "{}", "num_hidden_layers": 3, "hidden_size": 240,
           "num_attention_heads": 12{}{}}})",
      model_type, keys.empty() ? "" : ", ", keys));
}

TEST(TransformersFamilies, AnOmittedKeyTakesItsClassDefaultAndANullOneDoesNot) {
  EXPECT_EQ(cache_of_type("llama"), "12x20+20 12x20+20 12x20+20");
  EXPECT_EQ(cache_of_type("mistral"), "8x20+20/4096 8x20+20/4096 8x20+20/4096");
  EXPECT_EQ(cache_of_type("mistral", R"("sliding_window": null, "num_key_value_heads": null)"),
            "12x20+20 12x20+20 12x20+20");
  EXPECT_EQ(cache_of_type("gemma2"), "4x256+256/4096 4x256+256 4x256+256/4096");
}

TEST(TransformersFamilies, AKeyCountsOnlyWhereTheClassReadsIt) {
  const std::string keys = R"("head_dim": 7, "num_key_value_heads": 2)";
  EXPECT_EQ(cache_of_type("llama", keys), "2x7+7 2x7+7 2x7+7");
  EXPECT_EQ(cache_of_type("stablelm", keys), "2x20+20 2x20+20 2x20+20");
  EXPECT_EQ(cache_of_type("opt", keys), "12x20+20 12x20+20 12x20+20");
}

TEST(TransformersFamilies, QwensWindowNeedsItsSwitch) {
  const std::string keys =
      R"("num_key_value_heads": 2, "sliding_window": 9, "max_window_layers": 2)";
  const std::string on = keys + R"(, "use_sliding_window": true)";
  EXPECT_EQ(cache_of_type("qwen2", keys), "2x20+20 2x20+20 2x20+20");
  EXPECT_EQ(cache_of_type("qwen2", on), "2x20+20 2x20+20 2x20+20/9");
  EXPECT_EQ(cache_of_type("qwen2_moe", on), "2x20+20/9 2x20+20 2x20+20");
}

TEST(TransformersFamilies, MultiQueryFlags) {
  EXPECT_EQ(cache_of_type("falcon", R"("num_kv_heads": 4)"), "1x20+20 1x20+20 1x20+20");
  EXPECT_EQ(cache_of_type("falcon", R"("num_kv_heads": 4, "new_decoder_architecture": true)"),
            "4x20+20 4x20+20 4x20+20");
  EXPECT_EQ(cache_of_config(R"({"model_type": "chatglm", "num_layers": 1, "kv_channels": 7,
      "num_attention_heads": 12, "multi_query_attention": true, "multi_query_group_num": 2})"),
            "2x7+7");
}

TEST(TransformersFamilies, SizesMayDifferByLayer) {
  EXPECT_EQ(cache_of_type("gemma4_text", R"("attention_k_eq_v": true,
                                            "num_global_key_value_heads": 1)"),
            "4x256+256/512 4x256+256/512 1x512+512");
  EXPECT_EQ(cache_of_type("gemma4_text", R"("per_layer_config": {"02": {"head_dim": 7}})"),
            "4x256+256/512 4x256+256/512 4x7+7");
  EXPECT_EQ(cache_of_type("mimo_v2_flash", R"("sliding_window": 9)"),
            "4x192+128 8x192+128/9 8x192+128/9");
  EXPECT_EQ(cache_of_config(R"({"model_type": "openelm", "num_transformer_layers": 2,
      "head_dim": 7, "num_query_heads": [12, 16], "num_kv_heads": [3, 4]})"),
            "3x7+7 4x7+7");
}

TEST(TransformersFamilies, SomeLayersStoreNothing) {
  EXPECT_EQ(cache_of_type("jamba", R"("attn_layer_period": 2, "attn_layer_offset": 1)"),
            "recurrent 8x20+20 recurrent");
  EXPECT_EQ(cache_of_type("nemotron_h", R"("hybrid_override_pattern": "M-*")"),
            "recurrent none 8x128+128");
  EXPECT_EQ(cache_of_type("mllama", R"("cross_attention_layers": [1])"), "8x20+20 cross 8x20+20");
  EXPECT_EQ(cache_of_type("gemma3n_text", R"("num_kv_shared_layers": 2)"),
            "2x256+256/512 shared shared");
  EXPECT_EQ(cache_of_type("bert"), "encoder encoder encoder");
  EXPECT_EQ(cache_of_type("bert", R"("is_decoder": true)"), "12x20+20 12x20+20 12x20+20");
}

TEST(TransformersFamilies, ALatentLayerIsOneHead) {
  EXPECT_EQ(cache_of_type("deepseek_v3", R"("kv_lora_rank": 30, "qk_rope_head_dim": 7)"),
            "1x37+0 1x37+0 1x37+0");
}

TEST(TransformersFamilies, WrappersLeadToTheirTextModel) {
  const auto wrapped = [](const std::string& wrapper, const std::string& keys) {
    return cache_of_config(fmt::format(
        R"({{"model_type": "{}", "text_config": {{"num_hidden_layers": 1{}}}}})", wrapper, keys));
  };
  EXPECT_EQ(wrapped("llava", ""), "32x128+128");
  EXPECT_EQ(wrapped("llava", R"(, "model_type": "gemma")"), "16x256+256");
  EXPECT_EQ(wrapped("voxtral", ""), "8x128+128");
  EXPECT_EQ(wrapped("new_wrapper", R"(, "model_type": "gemma")"), "16x256+256");
  EXPECT_EQ(cache_of_type("llava"), "lacks block_count");
}

TEST(TransformersFamilies, DeclinesWhatItCannotTell) {
  EXPECT_EQ(cache_of_type("xlnet"), "stores hidden states in place of keys and values");
  EXPECT_EQ(cache_of_config(R"({"model_type": "olmo", "n_layers": 16, "n_heads": 16})"),
            "does not use the keys of the transformers class of that name");
  EXPECT_EQ(cache_of_config(R"({"model_type": "internlm2", "num_hidden_layers": 1})"),
            "lacks attention_head_count");
}

TEST(ParamsFamilies, ReadMetasAndMistralsFiles) {
  const auto params = [](const std::string& keys) {
    return cache_of_config(
        R"({"dim": 240, "n_layers": 2, "n_heads": 12, "norm_eps": 1e-5, "vocab_size": -1)" + keys +
        "}");
  };
  EXPECT_EQ(params(""), "12x20+20 12x20+20");
  EXPECT_EQ(params(R"(, "n_kv_heads": 2, "attention_chunk_size": 9, "nope_layer_interval": 2)"),
            "2x20+20/9 2x20+20");
  EXPECT_EQ(params(R"(, "hidden_dim": 99, "head_dim": 7, "sliding_window": [null, 9])"),
            "12x7+7 12x7+7/9");
  EXPECT_EQ(params(R"(, "kv_lora_rank": 30, "qk_rope_head_dim": 7)"), "1x37+0 1x37+0");
}

}  // namespace
}  // namespace kvcontract
