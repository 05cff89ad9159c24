#include "kernels/reference.h"

#include <gtest/gtest.h>

#include "properties/search.h"

namespace kvcontract {
namespace {

TEST(ReferenceProperties, HoldWithEveryFeature) {
  const SearchResult result =
      search(reference_implementation(), space_with_every_feature(), {.cases = 1500});
  ASSERT_FALSE(result.failure) << to_string(*result.failure);
  for (const Coverage& each : result.coverage) {
    EXPECT_GT(each.cases, 0) << name_of(each.topic.operation) << " "
                             << name_of(each.topic.property);
  }
}

TEST(ReferenceProperties, PartsMergeWithBothAlibiAndSinks) {
  Space space = space_with_every_feature();
  space.fix("property", {"parts-merge-to-whole"}).fix("alibi", {1}).fix("sinks", {1});
  EXPECT_EQ(faults_in(reference_implementation(), space, 10), "");
}

TEST(ReferenceProperties, HoldInHugePools) {
  Space space = space_with_every_feature();
  space.features.insert(Feature::huge_pool);
  EXPECT_EQ(faults_in(reference_implementation(), space, 100), "");
}

}  // namespace
}  // namespace kvcontract
