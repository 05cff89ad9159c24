#include "core/text.h"

#include <gtest/gtest.h>

namespace kvcontract {

TEST(Text, ListsAndRanges) {
  EXPECT_EQ(listed({"a", "b", "c"}), "a, b and c");
  EXPECT_EQ(listed({"a", "b", "c", "d"}, "or", 3), "a, b or 2 more");
  EXPECT_EQ(ranges({0, 1, 2, 5, 7, 8}), "0-2, 5, 7-8");
  EXPECT_EQ(binary_size(1536), "1.5 KiB");
}

TEST(Text, OnlyNearMissesAreSuggested) {
  EXPECT_EQ(did_you_mean("blok_size", {"batch_size", "block_size"}),
            "; did you mean `block_size`?");
  EXPECT_EQ(did_you_mean("page", {"batch_size", "block_size"}), "");
}

}  // namespace kvcontract
