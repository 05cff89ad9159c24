#include "kernels/simd/simd.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <vector>

#include "properties/test_search.h"

namespace kvcontract {
namespace {

class SimdTarget : public testing::TestWithParam<std::string> {
 protected:
  static Implementation on_one_thread() {
    return simd_implementation({.target = GetParam(), .threads = 1});
  }
  // Even the smallest case is cut into parts, which end anywhere in a page, and shared out.
  static Implementation finely_divided(int threads) {
    return simd_implementation(
        {.target = GetParam(), .threads = threads, .work_per_thread = 1, .tokens_per_part = 37});
  }
};

TEST_P(SimdTarget, HoldsWithEveryFeature) {
  EXPECT_EQ(faults_in(on_one_thread(), space_with_every_feature(), 300), "");
}

TEST_P(SimdTarget, HoldsOnSeveralThreadsWithTheBitsOfOne) {
  Implementation checked = finely_divided(3);
  checked.attend = [one = finely_divided(1).attend,
                    several = checked.attend](const Attention& call) {
    if (Status status = one(call); !status.ok()) return status;
    const auto* bytes = static_cast<const char*>(call.output.data);
    const std::string_view output(bytes, call.output.capacity * bytes_of(call.output.element));
    const std::string of_one(output);
    // So that a row which no thread writes cannot pass.
    const int queries = std::accumulate(call.query_lens.begin(), call.query_lens.end(), 0);
    for (std::int64_t row = 0; row < queries * call.query_heads; ++row) {
      call.output.store(row / call.query_heads, row % call.query_heads, 0, NAN);
    }
    Status status = several(call);
    EXPECT_TRUE(output == of_one);
    return status;
  };
  EXPECT_EQ(faults_in(checked, space_with_every_feature(), 200, 1), "");
}

TEST_P(SimdTarget, HoldsInHugePools) {
  Space space = space_with_every_feature();
  space.features.insert(Feature::huge_pool);
  EXPECT_EQ(faults_in(on_one_thread(), space, 60, 2), "");
}

// Drawn cases are small. These have several tasks for each KV head, or fill a task with KV heads.
TEST_P(SimdTarget, HoldsAtLargerSizes) {
  const Case cases[] = {{.operation = Operation::prefill,
                         .query_heads = 6,
                         .kv_heads = 2,
                         .key_length = 20,
                         .value_length = 12,
                         .block_size = 16,
                         .num_blocks = 16,
                         .sequences = {{200, 150}},
                         .page_order = 2,
                         .window = 70,
                         .alibi = true},
                        {.query_heads = 32,
                         .kv_heads = 8,
                         .key_length = 128,
                         .value_length = 128,
                         .block_size = 16,
                         .num_blocks = 16,
                         .cache_element = Element::f16,
                         .sequences = {{203, 1}},
                         .page_order = 3},
                        {.query_heads = 67,
                         .kv_heads = 67,
                         .key_length = 16,
                         .value_length = 32,
                         .block_size = 5,
                         .num_blocks = 20,
                         .cache_element = Element::bf16,
                         .sequences = {{70, 1}},
                         .page_order = 4},
                        {.query_heads = 128,
                         .key_length = 576,
                         .value_length = 512,
                         .latent = true,
                         .block_size = 64,
                         .num_blocks = 3,
                         .sequences = {{66, 1}},
                         .page_order = 1},
                        {.query_heads = 2,
                         .key_length = 16,
                         .value_length = 16,
                         .block_size = 32,
                         .num_blocks = 300,
                         .sequences = {{9000, 1}},
                         .page_order = 5,
                         .sinks = true,
                         .log_sum_exp = true}};
  for (const Case& test : cases) {
    ASSERT_EQ(why_unrunnable(test, any_layout), "");
    const Outcome outcome = check_case(on_one_thread(), test);
    EXPECT_EQ(outcome.kind, Outcome::Kind::held) << outcome.detail;
  }
}

// Keys as [kv_head, run, slot, channels of a run], and values as [kv_head, channel, slot].
LayoutSource split_and_transposed(std::int64_t run) {
  return [run](const Case& test) {
    Layouts layouts = any_layout(test);
    CacheAddress& key = layouts.by_rank[0].key;
    key.channel_run = key.slot_stride = run;
    key.channel_run_stride = test.block_size * run;
    key.kv_head_stride = test.block_size * test.key_length;
    CacheAddress& value = layouts.by_rank[0].value;
    value.slot_stride = 1;
    value.channel_stride = test.block_size;
    value.kv_head_stride = test.block_size * test.value_length;
    return layouts;
  };
}

// Drawn cases seldom have the sizes at which these are read in place, or transposed in registers.
// The window starts and ends within a page, and a key is a pair of chunks and a single one.
TEST_P(SimdTarget, HoldsWithSplitKeysAndTransposedValues) {
  for (const Element element : all_elements) {
    for (const auto& [run, queries] : {std::pair{8, 1}, {16, 3}, {4, 17}}) {
      const Case test{.operation = Operation::mixed,
                      .query_heads = 4,
                      .kv_heads = 2,
                      .key_length = 48,
                      .value_length = 32,
                      .block_size = 16,
                      .num_blocks = 12,
                      .cache_element = element,
                      .token_scales = is_quantised(element) && run == 16,
                      .sequences = {{170, queries}},
                      .page_order = 2,
                      .window = 100};
      const Outcome outcome = check_case(on_one_thread(), test, split_and_transposed(run));
      EXPECT_EQ(outcome.kind, Outcome::Kind::held) << name_of(element) << run << outcome.detail;
    }
  }
}

// The output of a query of ones, over four tokens that all have this key and this value.
std::vector<float> attend_to_copies(const Implementation& simd, Element element, float key,
                                    void* value, std::int64_t value_length, float soft_cap = 0) {
  float stored_key = 0;
  store_element(element, &stored_key, 0, key);
  float query = 1;
  std::vector<float> output(value_length);
  const std::int32_t four[] = {4};
  const std::int32_t one[] = {1};
  const std::int32_t first_page[] = {0};
  const Status status = simd.attend(
      {.cache = {.element = element,
                 .num_blocks = 1,
                 .block_size = 4,
                 .kv_heads = 1,
                 .key = {&stored_key, 1, {}, 1},
                 .value = {value, value_length, {.channel_run = value_length}, value_length}},
       .query_heads = 1,
       .query = {&query, 1},
       .output = {output.data(), value_length},
       .seq_lens = four,
       .query_lens = one,
       .block_table = first_page,
       .table_width = 1,
       .soft_cap = soft_cap});
  EXPECT_EQ(status.message, "");
  return output;
}

TEST_P(SimdTarget, ReadsEveryCodeAsItsCodecDoes) {
  std::vector<std::uint16_t> shorts(1 << 16);
  std::iota(shorts.begin(), shorts.end(), 0);
  std::vector<std::uint8_t> bytes(shorts.begin(), shorts.begin() + 256);
  for (const Element element : all_elements) {
    if (element == Element::f32) continue;
    void* codes = is_quantised(element) ? static_cast<void*>(bytes.data()) : shorts.data();
    const std::int64_t count = is_quantised(element) ? std::ssize(bytes) : std::ssize(shorts);
    const std::vector<float> output = attend_to_copies(on_one_thread(), element, 0, codes, count);
    for (std::int64_t code = 0; code < count; ++code) {
      // The four are summed before they are divided, which the largest bf16 values overflow.
      const float wanted = load_element(element, codes, code) * 4 / 4;
      if (output[code] == wanted || (std::isnan(output[code]) && std::isnan(wanted))) continue;
      FAIL() << name_of(element) << " code " << code << " reads as " << output[code];
    }
  }
}

TEST_P(SimdTarget, DoesNotHideANanInAKey) {
  float value = 1;
  for (const float soft_cap : {0.0F, 30.0F}) {
    EXPECT_TRUE(
        std::isnan(attend_to_copies(on_one_thread(), Element::f32, NAN, &value, 1, soft_cap)[0]));
  }
}

TEST(Simd, SaysWhenATargetIsUnavailable) {
  EXPECT_EQ(find_implementation("simd")->unavailable, "");
  EXPECT_EQ(simd_implementation({.target = "AVX9"}).unavailable,
            "this build cannot run AVX9 on this CPU");
}

INSTANTIATE_TEST_SUITE_P(, SimdTarget, testing::ValuesIn(simd_targets()),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace kvcontract
