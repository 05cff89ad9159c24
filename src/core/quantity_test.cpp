#include "core/quantity.h"

#include <gtest/gtest.h>

#include "core/error.h"

namespace kvcontract {

TEST(Quantity, TakesAWholeFloatAndKeepsItsOrigin) {
  const Value count = find_quantity("block_count")->accept(Value(32.0).from(Origin{.key = "n"}));
  EXPECT_EQ(count.integer(), 32);
  EXPECT_EQ(count.origin()->key, "n");
}

TEST(Quantity, RefusesZeroAndAbsurdCounts) {
  for (const Value& bad : {Value(0), Value(-8), Value(2.5), Value(1e18), Value("8"), Value(true)}) {
    EXPECT_THROW(find_quantity("block_count")->accept(bad), InputError) << bad.literal();
  }
}

}  // namespace kvcontract
