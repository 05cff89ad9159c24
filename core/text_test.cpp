#include "core/text.h"

#include <gtest/gtest.h>

namespace kvcontract {

TEST(Text, PrintableKeepsLettersAndSpellsOutTheRest) {
  EXPECT_EQ(printable("modèle 模型"), "modèle 模型");
  EXPECT_EQ(printable("a\x1b[2Jb\n"), "a\\x1b[2Jb\\x0a");
  EXPECT_EQ(printable("\xff\xc2\x9b"), "\\xff\\xc2\\x9b");
  EXPECT_EQ(printable("\xe2\x80\xae"), "\\xe2\\x80\\xae");
  EXPECT_EQ(printable("cut \xe6\xa8"), "cut \\xe6\\xa8");
}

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
