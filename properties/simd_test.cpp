#include "kernels/simd/simd.h"

#include <gtest/gtest.h>

#include "properties/search.h"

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

TEST_P(SimdTarget, HoldsOnSeveralThreads) {
  EXPECT_EQ(faults_in(finely_divided(3), space_with_every_feature(), 200, 1), "");
}

INSTANTIATE_TEST_SUITE_P(, SimdTarget, testing::ValuesIn(simd_targets()),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace kvcontract
