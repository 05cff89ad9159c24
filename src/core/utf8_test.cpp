#include "core/utf8.h"

#include <gtest/gtest.h>

namespace kvcontract {

TEST(Utf8, PrintableKeepsLettersAndSpellsOutTheRest) {
  EXPECT_EQ(printable("modèle 模型"), "modèle 模型");
  EXPECT_EQ(printable("a\x1b[2Jb\n"), "a\\x1b[2Jb\\x0a");
  EXPECT_EQ(printable("\xff\xc2\x9b"), "\\xff\\xc2\\x9b");
  EXPECT_EQ(printable("\xe2\x80\xae"), "\\xe2\\x80\\xae");
  EXPECT_EQ(printable("cut \xe6\xa8"), "cut \\xe6\\xa8");
}

}  // namespace kvcontract
