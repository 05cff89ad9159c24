#include "core/dtype.h"

#include <gtest/gtest.h>

#include <limits>

namespace kvcontract {

TEST(Dtype, CommonSpellingsShareOneName) {
  for (const char* spelling : {"f16", "F16", "float16", "half", "torch.float16"}) {
    EXPECT_EQ(canonical_dtype(spelling), "f16") << spelling;
  }
  EXPECT_EQ(canonical_dtype("f8E4M3FNUZ"), "f8e4m3fnuz");
  EXPECT_EQ(canonical_dtype("float8_e4m3fn"), "f8e4m3fn");
  EXPECT_EQ(canonical_dtype("fp8_ds_mla"), "fp8_ds_mla");
}

TEST(Dtype, BlocksAreCountedWhole) {
  EXPECT_EQ(find_dtype("q8_0")->bytes_for(64), 68);
  EXPECT_EQ(find_dtype("q8_0")->bytes_for(80), 102);
  EXPECT_EQ(find_dtype("bfloat8_b")->bytes_for(1024), 1088);
  EXPECT_EQ(find_dtype("f32")->bytes_for(std::numeric_limits<std::int64_t>::max()), std::nullopt);
}

TEST(Dtype, RetiredGgmlTypesAreUnknown) {
  EXPECT_EQ(find_ggml_dtype(12)->name, "q4_K");
  EXPECT_EQ(find_ggml_dtype(4), nullptr);
  EXPECT_EQ(find_ggml_dtype(0xFFFFFFFF), nullptr);
}

}  // namespace kvcontract
