#include "core/value.h"

#include <gtest/gtest.h>

namespace kvcontract {

TEST(Value, KindsOfNothingDiffer) {
  EXPECT_NE(Value(), Value::null());
  EXPECT_NE(Value::unknown(), Value::null());
  const Value config = Value::Map{{"window", Value::null()}};
  EXPECT_TRUE(config["window"].is(Value::Type::null));
  EXPECT_TRUE(config["other"]["deeper"].is(Value::Type::absent));
}

}  // namespace kvcontract
