#include "kernels/cuda/plan.h"

#include <gtest/gtest.h>

#include <limits>

namespace kvcontract::cuda {
namespace {

constexpr std::int64_t h100_tasks = std::int64_t{132} * 8;

Plan decode_plan(const std::vector<std::int32_t>& seq_lens, std::int64_t window = 0) {
  const std::vector<std::int32_t> query_lens(seq_lens.size(), 1);
  return plan_attention({.cache = {.kv_heads = 8},
                         .query_heads = 32,
                         .seq_lens = seq_lens,
                         .query_lens = query_lens,
                         .window = window},
                        h100_tasks);
}

std::int64_t tokens_read(const Plan& plan) {
  std::int64_t tokens = 0;
  for (const Task& task : plan.tasks) tokens += task.tokens;
  return tokens;
}

TEST(CudaPlan, FillsOneWaveAndReadsEachKvHeadOnce) {
  for (const int batch_size : {1, 8, 64}) {
    const Plan plan = decode_plan(std::vector<std::int32_t>(batch_size, 32768));
    EXPECT_LE(std::ssize(plan.tasks), h100_tasks);
    EXPECT_GE(std::ssize(plan.tasks), h100_tasks * 9 / 10);
    EXPECT_EQ(tokens_read(plan), batch_size * 8 * 32768);
  }
}

TEST(CudaPlan, SplitsOnlyTheLongSequenceOfARaggedBatch) {
  const Plan plan = decode_plan({100, 100'000, 0});
  EXPECT_EQ(plan.tiles[0].splits, 1);
  EXPECT_GT(plan.tiles[8].splits, 100);
  EXPECT_EQ(plan.tiles[16].splits, 0);
}

TEST(CudaPlan, ReadsOnlyTheWindow) {
  const Plan plan = decode_plan({std::numeric_limits<std::int32_t>::max()}, 1000);
  EXPECT_EQ(tokens_read(plan), 8 * 1000);
}

}  // namespace
}  // namespace kvcontract::cuda
