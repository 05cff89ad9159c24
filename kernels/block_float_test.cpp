#include "kernels/block_float.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <vector>

namespace kvcontract {
namespace {

TEST(BlockFloats, SixteenChannelsShareTheLargestExponent) {
  std::vector<float> row(18);
  row[0] = -100;
  row[1] = 0.4F;
  row[15] = 3;
  row[16] = 0.375F;
  const BlockFloats packed = to_block_floats(row);
  EXPECT_EQ(packed.scales, (std::vector<float>{1, 0x1p-8F}));
  EXPECT_EQ(packed.codes[0], -100);
  EXPECT_EQ(packed.codes[1], 0);
  EXPECT_EQ(packed.codes[15], 3);
  EXPECT_EQ(packed.codes[16], 96);
}

TEST(BlockFloats, TiesGoToEvenAndTheLargestSaturates) {
  // The last is a tie only once it is aligned.
  const std::vector<float> row{127.75F, -127.5F, 2.5F, 3.5F, 2.5F + 0x1p-17F, 2.5F + 0x1p-18F};
  EXPECT_EQ(to_block_floats(row).codes, (std::vector<float>{127, -127, 2, 4, 3, 2}));
}

TEST(BlockFloats, SubnormalNumbersAreZeros) {
  const BlockFloats packed = to_block_floats(std::vector<float>{0x1p-127F, 0});
  EXPECT_EQ(packed.codes, (std::vector<float>{0, 0}));
  EXPECT_EQ(packed.scales, std::vector<float>{1});
}

TEST(BlockFloats, MoveByLessThanAStepAndThenStay) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  for (int exponent = -100; exponent <= 100; ++exponent) {
    std::vector<float> row(40);
    for (float& value : row) value = std::ldexp(normal(random), exponent);
    const BlockFloats packed = to_block_floats(row);
    for (std::size_t channel = 0; channel < row.size(); ++channel) {
      const float steps = std::abs(packed.codes[channel]) == 127 ? 1 : 0.5F + 0x1p-17F;
      ASSERT_LE(std::abs(packed[channel] - row[channel]), steps * packed.scales[channel / 16]);
      row[channel] = packed[channel];
    }
    ASSERT_EQ(to_block_floats(row).codes, packed.codes);
    ASSERT_EQ(to_block_floats(row).scales, packed.scales);
  }
}

}  // namespace
}  // namespace kvcontract
