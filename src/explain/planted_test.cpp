// Plants each kind of mistake in generated models, and writes its error in several libraries'
// words. scripts/conformance/explain_rates.py has the libraries raise them.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <map>
#include <random>
#include <sstream>

#include "core/text.h"
#include "explain/error_finding.h"
#include "explain/log_scan.h"

namespace kvcontract {
namespace {

struct Heads {
  std::int64_t query = 0;
  std::int64_t kv = 0;
  std::int64_t channels = 0;
};

class Planter {
 public:
  std::int64_t one_of(const Sizes& choices) { return choices[chance_() % choices.size()]; }
  std::int64_t below(std::int64_t limit) {
    return 2 + static_cast<std::int64_t>(chance_()) % (limit - 2);
  }

  // Sizes such as real models have, with all the coincidences of powers of two.
  Heads new_model() {
    const std::int64_t kv = one_of({2, 4, 8, 8, 8, 16});
    const Heads heads{kv * one_of({2, 3, 4, 4, 5, 7, 8}), kv, one_of({64, 96, 128, 128, 128, 256})};
    width = heads.query * one_of({heads.channels, heads.channels, 64, 80, 160, 192});
    window = one_of({512, 1024, 4096});
    layer = {{"block_count", one_of({16, 24, 28, 32, 40, 80})},
             {"embedding_length", width},
             {"attention_head_count", heads.query},
             {"attention_head_count_kv", heads.kv},
             {"key_length", heads.channels},
             {"value_length", heads.channels},
             {"rope_dimension_count", heads.channels},
             {"sliding_window", window}};
    return heads;
  }

  Value::Map with(Value::Map changes) const {
    changes.insert(layer.begin(), layer.end());
    return changes;
  }

  // What code that believes `wrong` says of tensors that are `right`, in layer 1.
  std::vector<std::string> errors(const Heads& right, const Heads& wrong) {
    const std::int64_t tokens = below(300);
    const std::int64_t has = right.kv * right.channels;
    const std::int64_t wants = wrong.kv * wrong.channels;
    const auto fused = [](const Heads& heads) {
      return (heads.query + 2 * heads.kv) * heads.channels;
    };
    if (has == wants) return {};
    return {
        fmt::format("size mismatch for layers.1.k_proj.weight: copying a param with shape "
                    "torch.Size([{1}, {0}]) from checkpoint, the shape in current model is "
                    "torch.Size([{2}, {0}])",
                    width, has, wants),
        fmt::format("tensor 'blk.1.attn_qkv.weight' has wrong shape; expected {0}, {2}, got {0}, "
                    "{1}, 1, 1",
                    width, fused(right), fused(wrong)),
        fmt::format("shape '[1, {}, {}, {}]' is invalid for input of size {}", tokens, wrong.kv,
                    wrong.channels, tokens * has),
        fmt::format("could not broadcast input array from shape (1,{1},{0},{2}) into shape "
                    "(1,{3},{0},{4})",
                    tokens, right.kv, right.channels, wrong.kv, wrong.channels),
        fmt::format("panic: layers.1.v_proj: wanted [{2}, {0}], found [{0}, {1}]", width, has,
                    wants)};
  }

  Cause first_cause(const std::string& log, ModelSizes& model) const {
    std::istringstream text(log);
    const LogScan scan = scanner_.scan(text, "log");
    if (scan.errors.empty()) return {};
    const Finding finding = diagnose_error(scan.errors[0], model);
    return finding.causes.empty() ? Cause() : finding.causes[0];
  }

  void plant(const std::string& kind, const LayerSizes& layers,
             const std::vector<std::string>& logs, Cause planted) {
    ModelSizes model(layers);
    for (const std::string& log : logs) {
      const Cause cause = first_cause(log, model);
      planted.confidence = cause.confidence;
      ++tallies[kind].all;
      if (cause == planted) ++tallies[kind].first;
      EXPECT_TRUE(cause == planted || cause.confidence == Confidence::possible)
          << kind << ": " << log << '\n'
          << Value(layers[0]).literal();
    }
  }

  struct Tally {
    int first = 0;
    int all = 0;
  };
  std::map<std::string, Tally> tallies;
  Value::Map layer;
  std::int64_t width = 0;
  std::int64_t window = 0;

 private:
  std::mt19937 chance_{7};
  LogScanner scanner_;
};

void plant_confusions(Planter& planter, const Heads& heads) {
  const auto [query, kv, channels] = heads;
  const LayerSizes plain(2, planter.layer);
  planter.plant("query heads", plain, planter.errors(heads, {query, query, channels}),
                {.used = "attention_head_count", .instead_of = "attention_head_count_kv"});
  planter.plant("derived head size", plain,
                planter.errors(heads, {query, kv, planter.width / query}),
                {.used = "embedding_length/attention_head_count", .instead_of = "key_length"});
  planter.plant(
      "another layer's head size",
      {planter.layer,
       planter.with({{"key_length", 512}, {"value_length", 512}, {"rope_dimension_count", 512}})},
      planter.errors({query, kv, 512}, heads),
      {.used = "key_length[0]", .instead_of = "key_length[1]"});
  planter.plant(
      "another layer's heads", {planter.layer, planter.with({{"attention_head_count_kv", 1}})},
      {fmt::format("Got invalid dimensions for input: past.1.key index: 1 Got: {} Expected: 1",
                   kv)},
      {.used = "attention_head_count_kv[0]", .instead_of = "attention_head_count_kv[1]"});
  planter.plant("latent width",
                LayerSizes(2, planter.with({{"attention_head_count_kv", query},
                                            {"key_length", 192},
                                            {"value_length", 128},
                                            {"rope_dimension_count", 64},
                                            {"kv_lora_rank", 512}})),
                planter.errors({query, query, 192}, {query, query, 576}),
                {.used = "kv_lora_rank+rope_dimension_count", .instead_of = "key_length"});
  planter.plant("rotary size", {planter.with({{"rope_dimension_count", channels / 4}})},
                {fmt::format("apply_rope: shapes (9,{}) and (9,{}) cannot be broadcast: error",
                             channels / 2, channels / 8)},
                {.used = "key_length", .instead_of = "rope_dimension_count"});
  planter.plant(
      "window", plain,
      {fmt::format("Shapes (1,{0},{2},{1}) and (1,{0},{3},{1}) cannot be broadcast", kv, channels,
                   planter.window + 2 * planter.below(999) + 1, planter.window),
       fmt::format("index {0} is out of bounds for dimension 2 with size {0}", planter.window)},
      {.used = "seq_len", .instead_of = "sliding_window"});
}

void plant_deployments(Planter& planter, const Heads& heads) {
  const auto [query, kv, channels] = heads;
  const LayerSizes halves(2, planter.with({{"tensor_parallel", 2}}));
  const Heads half{query / 2, kv / 2, channels};
  planter.plant("shards missing", halves, planter.errors(half, heads),
                {.factor = "tensor_parallel"});
  if (kv > 2) {
    planter.plant("shards doubled", halves, planter.errors(half, {query / 4, kv / 4, channels}),
                  {.factor = "tensor_parallel"});
  }
  planter.plant("split head", {planter.with({{"tensor_parallel", 2 * kv}})},
                {fmt::format("shape '[3, 9, -1, {}]' is invalid for input of size {}", channels,
                             27 * channels / 2),
                 fmt::format("shape '[3, 9, 0, {}]' is invalid for input of size {}", channels,
                             27 * channels / 2)},
                {.constraint = {"attention_head_count_kv", "tensor_parallel"}});
  planter.plant("packing", {planter.with({{"cache_dtype", "i8"}})},
                {fmt::format("shape '[77, 16, {}, {}]' is invalid for input of size {}", kv,
                             channels, kv * 77 * 16 * (channels + 4))},
                {.constraint = {"cache_dtype", "key_length"}});
  planter.plant("unsupported size", {planter.layer},
                {fmt::format("Unsupported head size: {}", channels)},
                {.constraint = {"key_length"}});
}

TEST(Planted, TheMistakeIsMostlyNamedFirstAndNoOtherWithConfidence) {
  Planter planter;
  for (int model = 0; model < 6; ++model) {
    const Heads heads = planter.new_model();
    plant_confusions(planter, heads);
    plant_deployments(planter, heads);
  }
  EXPECT_EQ(planter.tallies.size(), 12U);
  for (const auto& [kind, tally] : planter.tallies)
    EXPECT_GE(4 * tally.first, 3 * tally.all) << kind << ": " << tally.first << " of " << tally.all;
}

TEST(Planted, UnrelatedShapesAreSeldomGivenAConfidentCause) {
  Planter planter;
  const auto size = [&] {
    return planter.one_of(
        {std::int64_t{1} << planter.below(15), planter.below(5000), 64 * planter.below(100)});
  };
  std::vector<std::string> confident;
  for (int model = 0; model < 10; ++model) {
    planter.new_model();
    ModelSizes sizes({planter.layer});
    for (int round = 0; round < 10; ++round) {
      const Sizes n{size(), size(), size(), size()};
      for (const std::string& log :
           {fmt::format("shape '[{}, {}, {}]' is invalid for input of size {}", n[0], n[1], n[2],
                        n[0] * n[1] * n[3]),
            fmt::format("The size of tensor a ({}) must match the size of tensor b ({})", n[0],
                        n[1]),
            fmt::format("mat1 and mat2 shapes cannot be multiplied ({}x{} and {}x{})", n[0], n[1],
                        n[2], n[3]),
            fmt::format("Shapes ({0},{1}) and ({0},{2}) cannot be broadcast", n[1], n[0], n[3])}) {
        if (planter.first_cause(log, sizes).confidence != Confidence::possible)
          confident.push_back(log);
      }
    }
  }
  EXPECT_LT(confident.size(), 4U) << "of 400:\n" << join(confident, "\n");
}

}  // namespace
}  // namespace kvcontract
