// The shape and the bytes of each kind of store, on small models. The scripts in
// scripts/conformance/ compare the families with transformers itself.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include "cli/test_run.h"
#include "core/text.h"

namespace kvcontract {
namespace {

using Words = std::vector<std::string>;

// Four layers 96 wide, with 6 query heads and 2 KV heads of 16 channels, for 1,000 tokens in bf16.
std::string small_config(const std::string& model_type, const std::string& keys) {
  return fmt::format(
      R"({{"model_type": "{}", "num_hidden_layers": 4, "hidden_size": 96, "num_attention_heads": 6,
           "num_key_value_heads": 2, "max_position_embeddings": 1000, "dtype": "bfloat16", {}}})",
      model_type, keys);
}

Ran report_stores(const std::string& model_type, const std::string& keys, Words options = {}) {
  const Workplace here;
  here.write("config.json", small_config(model_type, keys));
  options.insert(options.begin(), {"report", "config.json"});
  return here.run(options);
}

Ran report_gguf_stores(const std::string& architecture, Value::Map own_keys) {
  own_keys.insert({{"block_count", 2},
                   {"context_length", 1000},
                   {"embedding_length", 96},
                   {"attention.head_count", 6},
                   {"attention.head_count_kv", Value::List{0, 2}}});
  GgufKeys keys = {{"general.architecture", architecture}};
  for (const auto& [key, value] : own_keys)
    keys.emplace_back(fmt::format("{}.{}", architecture, key), value);
  const Workplace here;
  here.write("m.gguf", gguf_file(keys));
  return here.run({"report", "m.gguf"});
}

// "state [8, 3] f32; index [16] /4; shared 1"
std::string stores_at(const Ran& ran, std::size_t layer) {
  const Value& by_layer = ran.json["model"]["stores"];
  if (!by_layer.is_known()) return ran.text;
  Words texts;
  for (const Value& store : by_layer.list().at(layer).list()) {
    std::string text = store["kind"].text();
    for (const char* key : {"layer", "shape", "dtype", "tokens"}) {
      if (store[key].has_content()) text += ' ' + store[key].plain();
    }
    if (store["ratio"].is_known() && store["ratio"] != 1) text += " /" + store["ratio"].plain();
    texts.push_back(text);
  }
  return join(texts, "; ");
}

std::int64_t bytes_in(const Ran& ran, const std::string& name) {
  std::int64_t bytes = 0;
  for (const Value& store : ran.json["memory"]["stores"].list()) {
    if (store["name"] == name) bytes += store["bytes"].integer();
  }
  return bytes;
}

constexpr const char* bamba_keys =
    R"("attn_layer_indices": [3], "mamba_n_heads": 8, "mamba_n_groups": 2, "mamba_d_state": 10)";
constexpr const char* sparse_keys =
    R"("kv_lora_rank": 30, "qk_rope_head_dim": 8, "index_head_dim": 20)";
constexpr const char* compressed_keys = R"("head_dim": 40, "qk_rope_head_dim": 8,
    "index_head_dim": 12, "sliding_window": 9, "compress_ratios": [0, 4, 128, 4, 0])";

TEST(Stores, AModelOfOnlyStatesHasItsMemory) {
  const Ran ran =
      report_stores("mamba", R"("state_size": 10, "conv_kernel": 5)", {"--set", "batch_size=3"});
  EXPECT_EQ(stores_at(ran, 0), "state [192, 4]; state [192, 10] f32");
  EXPECT_EQ(ran.json["memory"]["bytes_per_token"], 0);
  EXPECT_EQ(ran.json["memory"]["total_bytes"], 3 * 4 * (192 * 4 * 2 + 192 * 10 * 4));
}

TEST(Stores, StatesAddToTheCacheOfAHybrid) {
  const Ran ran = report_stores("bamba", bamba_keys);
  EXPECT_EQ(stores_at(ran, 0), "state [232, 3]; state [8, 24, 10] f32");
  EXPECT_EQ(stores_at(ran, 3), "");
  EXPECT_EQ(bytes_in(ran, "conv"), 3 * 232 * 3 * 2);
  EXPECT_EQ(bytes_in(ran, "ssm"), 3 * 1920 * 4);
  EXPECT_EQ(ran.json["memory"]["kv_bytes"], 1000 * 128);
  EXPECT_EQ(ran.json["memory"]["total_bytes"], 1000 * 128 + 3 * (1392 + 7680));
}

TEST(Stores, LinearAttentionAndConvolutions) {
  const auto first = [](const std::string& model_type, const std::string& keys) {
    return stores_at(report_stores(model_type, keys), 0);
  };
  EXPECT_EQ(first("qwen3_next", R"("linear_num_key_heads": 2, "linear_num_value_heads": 4,
                                   "linear_key_head_dim": 5, "linear_value_head_dim": 7)"),
            "state [48, 3]; state [4, 5, 7] f32");
  EXPECT_EQ(first("kimi_linear", R"("linear_attn_config": {"num_heads": 5, "head_dim": 7})"),
            "state [105, 3]; state [5, 7, 7] f32");
  EXPECT_EQ(first("minimax", R"("attn_type_list": [0, 0, 0, 1])"), "state [6, 16, 16]");
  EXPECT_EQ(first("lfm2", R"("full_attn_idxs": [3], "conv_L_cache": 5)"), "state [96, 4]");
  EXPECT_EQ(first("recurrent_gemma", R"("lru_width": 50)"), "state [50, 3]; state [50] f32");
}

TEST(Stores, AnIndexGrowsWithTheContext) {
  const Ran ran = report_stores("deepseek_v32", sparse_keys);
  EXPECT_EQ(stores_at(ran, 2), "index [20]");
  EXPECT_EQ(ran.json["memory"]["bytes_per_token"], 4 * (38 + 20) * 2);
  EXPECT_EQ(bytes_in(ran, "indexer"), 4 * 1000 * 20 * 2);
}

TEST(Stores, OnlySomeLayersHaveAnIndexer) {
  const Ran glm = report_stores("glm_moe_dsa", R"("index_topk_pattern": "FSSF")");
  EXPECT_EQ(glm.json["memory"]["stores"].list().at(0)["layers"], Value(Value::List{0, 3}));
  const Ran minimax = report_stores("minimax_m3_vl_text", R"("sparse_attention_config":
      {"sparse_index_dim": 20, "sparse_attention_freq": [0, 1, 1, 1]})");
  EXPECT_EQ(stores_at(minimax, 0), "");
  EXPECT_EQ(stores_at(minimax, 1), "index [20]");
}

TEST(Stores, CompressedAttention) {
  const Ran ran = report_stores("deepseek_v4", compressed_keys);
  EXPECT_EQ(stores_at(ran, 0), "");
  EXPECT_EQ(stores_at(ran, 1), "compressed [40] /4; state [8, 160]; index [12] /4; state [8, 48]");
  EXPECT_EQ(stores_at(ran, 2), "compressed [40] /128; state [128, 80]");
  EXPECT_EQ(ran.json["memory"]["kv_bytes"], 4 * 9 * 40 * 2);
  EXPECT_EQ(bytes_in(ran, "compressed"), (250 + 7 + 250) * 40 * 2);
}

TEST(Stores, ASharedLayerNamesTheLastOwnerOfItsKind) {
  const Ran ran = report_stores("gemma3n_text", R"("num_kv_shared_layers": 2, "layer_types":
      ["sliding_attention", "full_attention", "sliding_attention", "full_attention"])");
  EXPECT_EQ(stores_at(ran, 2), "shared 0");
  EXPECT_EQ(stores_at(ran, 3), "shared 1");
  EXPECT_EQ(report_stores("mistral_large4_text", R"("kv_source_layers": [0, 0, 1, 3])").exit, 2);
}

TEST(Stores, CrossAttentionKeepsTheEncodersTokens) {
  const std::string keys = R"("decoder_layers": 3, "decoder_attention_heads": 6)";
  const Ran whisper = report_stores("whisper", keys + R"(, "max_source_positions": 70)");
  EXPECT_EQ(stores_at(whisper, 0), "cross [2, 6, 16] 70");
  EXPECT_EQ(bytes_in(whisper, "cross"), 3 * 70 * 192 * 2);
  // Twelve shards hold each of the six heads twice.
  EXPECT_EQ(bytes_in(report_stores("whisper", keys,
                                   {"--runtime", "paged", "--set", "tensor_parallel=12"}),
                     "cross"),
            2 * 3 * 1500 * 192 * 2);
  EXPECT_EQ(bytes_in(report_stores("bart", keys, {"--set", "seq_len=11"}), "cross"),
            3 * 11 * 192 * 2);
}

TEST(Stores, ShardsSplitStatesAndCopyIndexes) {
  const Words two_shards = {"--runtime", "paged", "--set", "tensor_parallel=2"};
  const Ran hybrid = report_stores("bamba", bamba_keys, two_shards);
  EXPECT_EQ(bytes_in(hybrid, "ssm"), 3 * 1920 * 4);
  EXPECT_EQ(hybrid.json["memory"]["largest_rank_bytes"].integer() * 2,
            hybrid.json["memory"]["total_bytes"].integer());
  EXPECT_EQ(bytes_in(report_stores("deepseek_v32", sparse_keys, two_shards), "indexer"),
            2 * 4 * 1000 * 20 * 2);
  EXPECT_EQ(bytes_in(report_stores("deepseek_v4", compressed_keys, two_shards), "indexer_state"),
            2 * 2 * 8 * 48 * 2);
}

TEST(Stores, AStageOfOnlyStatesCanBeTheFullest) {
  const Ran ran =
      report_stores("bamba", bamba_keys,
                    {"--runtime", "paged", "--set", "pipeline_parallel=2", "--set", "seq_len=16"});
  EXPECT_EQ(ran.json["memory"]["ranks"], 2);
  EXPECT_EQ(ran.json["memory"]["largest_rank_bytes"], 2 * (1392 + 7680));
}

TEST(Stores, AQuantisedCacheLeavesStatesAsTheyAre) {
  const Ran ran = report_stores("bamba", bamba_keys, {"--set", "cache_dtype=fp8"});
  EXPECT_EQ(ran.json["memory"]["kv_bytes"], 1000 * 64);
  EXPECT_EQ(bytes_in(ran, "conv"), 3 * 232 * 3 * 2);
}

TEST(Stores, ALatentThatIsExpandedHasAllItsHeads) {
  const auto token_bytes = [](const Words& options) {
    return report_stores("minicpm3", R"("kv_lora_rank": 30, "qk_rope_head_dim": 8,
        "qk_nope_head_dim": 12, "v_head_dim": 10)",
                         options)
        .json["memory"]["bytes_per_token"];
  };
  EXPECT_EQ(token_bytes({}), 4 * 38 * 2);
  EXPECT_EQ(token_bytes({"--runtime", "llama-cpp"}), 4 * 6 * (20 + 10) * 2);
}

TEST(Stores, OfGgufFiles) {
  const auto first = [](const std::string& architecture, const Value::Map& keys) {
    return stores_at(report_gguf_stores(architecture, keys), 0);
  };
  EXPECT_EQ(first("granitehybrid", {{"ssm.inner_size", 192},
                                    {"ssm.state_size", 10},
                                    {"ssm.group_count", 2},
                                    {"ssm.conv_kernel", 5}}),
            "state [232, 4] f32; state [192, 10] f32");
  EXPECT_EQ(first("rwkv7", {{"wkv.head_size", 8}}), "state [2, 96] f32; state [96, 8] f32");
  EXPECT_EQ(first("lfm2", {{"shortconv.l_cache", 3}}), "state [96, 2] f32");
  EXPECT_EQ(first("kimi-linear", {{"kda.head_dim", 7}, {"ssm.conv_kernel", 4}}),
            "state [126, 3] f32; state [6, 7, 7] f32");
  EXPECT_EQ(first("deepseek4", {{"attention.head_count_kv", 1},
                                {"attention.key_length", 40},
                                {"rope.dimension_count", 8},
                                {"attention.sliding_window", 9},
                                {"attention.indexer.key_length", 12},
                                {"attention.compress_ratios", Value::List{4, 0}}}),
            "compressed [40] /4; state [8, 160] f32; index [12] /4; state [8, 48] f32");
}

TEST(Stores, ASizeThatIsMissingOrImpossibleIsNeverZero) {
  const Ran lacking =
      report_gguf_stores("jamba", {{"ssm.inner_size", 192}, {"ssm.conv_kernel", 4}});
  EXPECT_EQ(lacking.exit, 2);
  EXPECT_TRUE(lacking.says("ssm.state_size")) << lacking.text;
  for (const char* size : {"null", "-1", "\"many\"", "4611686018427387904"})
    EXPECT_EQ(report_stores("mamba", fmt::format(R"("state_size": {})", size)).exit, 2) << size;
}

TEST(Stores, AFamilyDeclaresThemAndARuntimeReadsThem) {
  const auto check = [](const std::string& store) {
    const Workplace here;
    here.write("config.json", small_config("mine", R"("memory_width": 9)"));
    here.write("own/family.toml",
               "format = 1\n[transformers.mine]\nextends = 'decoder'\n"
               "stores.memory = {when = 'layer == 2', " +
                   store + "}");
    here.write("own/runtime.toml", R"(format = 1
      name = "even"
      [rules.even-memory]
      when = "model.stores.memory"
      require = "model.stores.memory.elements % 2 == 0"
      message = "odd")");
    return here.run({"check", "config.json", "--contracts", "own", "--runtime", "even"});
  };
  EXPECT_EQ(check("kind = 'state', shape = '[3, .memory_width]'").rules("error"),
            Words{"even-memory"});
  EXPECT_EQ(check("kind = 'state', shape = '[2, .memory_width]'").exit, 0);
  for (const char* mistake : {"kind = 'stat', shape = '[2]'", "kind = 'state', shape = '[widht]'",
                              "kind = 'state', shape = '[2]', ratio = 4"}) {
    const Ran ran = check(mistake);
    EXPECT_EQ(ran.exit, 2) << mistake;
    EXPECT_TRUE(ran.says("family.toml:4")) << ran.text;
  }
}

}  // namespace
}  // namespace kvcontract
