#include "kernels/element.h"

#include <gtest/gtest.h>

#include <cmath>

namespace kvcontract {
namespace {

// Every code reads back as itself, and a value between two neighbours goes to the nearer, or to
// the even one from exactly half way.
template <class Codec>
void expect_rounds_to_nearest_even() {
  using Bits = typename Codec::Bits;
  for (Bits code = 0; Codec::decode(code) < Codec::largest; ++code) {
    const auto next = static_cast<Bits>(code + 1);
    const float low = Codec::decode(code);
    const float high = Codec::decode(next);
    const float middle = low + (high - low) / 2;
    ASSERT_TRUE(low < high && Codec::encode(high) == next &&
                Codec::decode(Codec::encode(-high)) == -high &&
                Codec::encode(std::nextafter(middle, low)) == code &&
                Codec::encode(std::nextafter(middle, high)) == next &&
                Codec::encode(middle) == (code % 2 == 0 ? code : next))
        << "code " << +code;
  }
}

TEST(Element, RoundsToNearestEven) {
  expect_rounds_to_nearest_even<F16Codec>();
  expect_rounds_to_nearest_even<Bf16Codec>();
  expect_rounds_to_nearest_even<F8e4m3fnCodec>();
  expect_rounds_to_nearest_even<F8e4m3fnuzCodec>();
  expect_rounds_to_nearest_even<F8e5m2Codec>();
  expect_rounds_to_nearest_even<I8Codec>();
}

TEST(Element, HasEachFormatsCodes) {
  EXPECT_EQ(F16Codec::encode(1), 0x3c00);
  EXPECT_EQ(F16Codec::decode(1), 0x1p-24F);
  EXPECT_EQ(Bf16Codec::encode(-2), 0xc000);
  EXPECT_EQ(F8e4m3fnCodec::encode(1), 0x38);
  EXPECT_EQ(F8e4m3fnCodec::decode(1), 0x1p-9F);
  EXPECT_EQ(F8e4m3fnuzCodec::encode(1), 0x40);
  EXPECT_EQ(F8e4m3fnuzCodec::encode(-0x1p-20F), 0);  // 0x80 is its NaN, not -0
  EXPECT_EQ(F8e5m2Codec::encode(1), 0x3c);
  EXPECT_EQ(F8e5m2Codec::decode(0xfc), -INFINITY);
}

TEST(Element, EightBitTypesSaturateAndOthersOverflow) {
  EXPECT_EQ(round_to(Element::f8e4m3fn, 1e9F), 448);
  EXPECT_EQ(round_to(Element::f8e4m3fnuz, -INFINITY), -240);
  EXPECT_EQ(round_to(Element::f8e5m2, 1e9F), 57344);
  EXPECT_EQ(round_to(Element::i8, -1e9F), -128);
  EXPECT_EQ(round_to(Element::f16, 65519), 65504);
  EXPECT_EQ(round_to(Element::f16, 65520), INFINITY);
}

TEST(Element, KeepsNanAndNames) {
  for (const Element element : all_elements) {
    EXPECT_EQ(std::isnan(round_to(element, NAN)), element != Element::i8);
    EXPECT_EQ(find_element(name_of(element)), element);
  }
  EXPECT_EQ(find_element("torch.float8_e4m3fnuz"), Element::f8e4m3fnuz);
  EXPECT_EQ(find_element("q8_0"), std::nullopt);
}

}  // namespace
}  // namespace kvcontract
