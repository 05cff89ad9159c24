#include "readers/shell_words.h"

#include <gtest/gtest.h>

#include "core/error.h"

namespace kvcontract {
namespace {

// A word that a shell would expand starts with "?".
std::vector<std::string> words_of(std::string_view command) {
  std::vector<std::string> texts;
  for (const Word& word : shell_words(command))
    texts.push_back((word.kind == Word::Kind::expansion ? "?" : "") + word.text);
  return texts;
}

using Texts = std::vector<std::string>;

TEST(ShellWords, FollowQuotesAndEscapes) {
  EXPECT_EQ(words_of(R"(a 'b "c' "d \"e\" \f" g\ h '' i#j '$k' \$l)"),
            (Texts{"a", "b \"c", R"(d "e" \f)", "g h", "", "i#j", "$k", "$l"}));
  EXPECT_EQ(words_of("a \\\n  b\\\nc \\\r\n\td\ne &\n"), (Texts{"a", "bc", "d", "e"}));
}

TEST(ShellWords, MarkWhatWouldBeExpanded) {
  EXPECT_EQ(words_of(R"~($A "${B:-1 2}" $(f $(g) | h) `i j` $)~"),
            (Texts{"?$A", "?${B:-1 2}", "?$(f $(g) | h)", "?`i j`", "$"}));
}

TEST(ShellWords, ACommentEndsWithItsLine) {
  EXPECT_EQ(words_of("a # it's -b\n# -c\n-d"), (Texts{"a", "-d"}));
  EXPECT_EQ(words_of("a # no flag - here"), Texts{"a"});
}

TEST(ShellWords, MarkACommentThatSwallowsFlags) {
  EXPECT_EQ(shell_words("a # folded -b 1")[1].kind, Word::Kind::comment);
  EXPECT_EQ(shell_words("a \\\n  # why\n  -b 1")[1].kind, Word::Kind::comment);
}

TEST(ShellWords, RefuseWhatIsNotOneCommand) {
  for (const char* command : {"a 'b", "a \"b", "a $(b", "a | b", "a; b", "a && b", "a > b"})
    EXPECT_THROW(shell_words(command), InputError) << command;
}

}  // namespace
}  // namespace kvcontract
