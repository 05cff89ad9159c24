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

TEST(Value, OutlivesWhatItWasTakenFrom) {
  Value value = Value::List{Value(std::string(40, 'x')).from(Origin{.file = "a"})};
  value = value.list()[0];
  const Value moved_origin = Value(7).from(value);
  const Value moved_text = value.from(Origin{.rule = "b"});
  value = {};
  EXPECT_EQ(moved_origin.origin()->file, "a");
  EXPECT_EQ(moved_text, std::string(40, 'x'));
  EXPECT_FALSE(moved_text.is_users());
}

}  // namespace kvcontract
