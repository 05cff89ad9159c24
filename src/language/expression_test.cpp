#include "language/expression.h"

#include <gtest/gtest.h>

#include "core/error.h"
#include "language/scope.h"
#include "readers/json.h"

namespace kvcontract {
namespace {

// The result as a literal, or the error with its place.
std::string result_of(const std::string& text) {
  const Value keys =
      parse_json(R"({"heads": 6, "none": null, "word": "x", "list": [4, 5], "zero": 0})", "c.json");
  Evaluation evaluation;
  const Contract contract;
  const Local file{"keys", keys};
  try {
    return Scope(evaluation, contract).evaluate(parse_expression(text), &file).literal();
  } catch (const InputError& error) {
    return error.origin().place() + ": " + error.what();
  }
}

void expect_results(std::initializer_list<std::pair<const char*, const char*>> examples) {
  for (const auto& [text, result] : examples) EXPECT_EQ(result_of(text), result) << text;
}

TEST(Expression, ComputesAsPythonDoes) {
  expect_results(
      {{"1 + 2 * 3 - 4", "3"},
       {"-7 / 2", "-4"},
       {"-7 % 4", "1"},
       {"int(.heads * 0.6)", "3"},
       {"ceil_div(7, 2) + round_up(7, 4) + gcd(12, 18)", "18"},
       {".zero or 5", "5"},
       {"1 if .zero else 2 if .word else 3", "2"},
       {"not 4 in .list", "false"},
       {"[x * 2 for x in .list if x != 4] + [.list[-1]]", "[10, 5]"},
       {"{a: 1, 'b-c': 2}['b-c']", "2"},
       {"[[y for y in .list] for x in range(2)] + [0 for x in .list if .zero]", "[[4, 5], [4, 5]]"},
       {"[[x for y in .list] for x in range(2)]", "[[0, 0], [1, 1]]"},
       {"not 1 + 1 == 3 and .none ?? 2 * 3 > 5 or 7", "true"},
       {"8 - 2 - 1 + 12 / 2 / 3", "7"},
       {"'LLG'[2]", "\"G\""},
       {"bytes('q8_0', 64)", "68"}});
}

TEST(Expression, FindsAWordByItsStart) {
  expect_results(
      {{"word_starting(['ab=1 b=2', 'b=3'], 'b=')", "\"b=2\""},
       {"word_starting(['ab=1', 'b=3 c'], 'b=')", "\"b=3\""},
       {"[has(word_starting(['a b=1'], start)) for start in ['c', 'a b']]", "[false, false]"}});
}

TEST(Expression, NamesAFactOfTheModelHoweverItIsSpaced) {
  for (const char* text : {"model.latent", "model . latent"}) {
    const Expression parsed = parse_expression(text);
    EXPECT_EQ(Expression(parsed).name, "model.latent");
  }
}

TEST(Expression, KeepsAbsentNullAndUnknownApart) {
  expect_results({{"[has(.none), has(.other)]", "[true, false]"},
                  {"[.none == null, .other == null]", "[true, false]"},
                  {".other ?? .none ?? .heads + 1", "7"},
                  {"unknown ?? 1", "?"},
                  {".other * 2", "?"},
                  {"[unknown and false, unknown or true, unknown and true]", "[false, true, ?]"},
                  {"[any([unknown, true]), all([unknown, true])]", "[true, ?]"},
                  {"[1 in [unknown, 1], 2 in [unknown, 1], [unknown] == [1]]", "[true, ?, ?]"},
                  {"[x for x in .list if unknown]", "?"}});
}

TEST(Expression, BlamesTheKeyThatAnOperatorCannotTake) {
  expect_results({{".word + 1", "c.json:1:36: `word` is a string, but must be a number"},
                  {"8 / .zero", "c.json:1:65: `zero` is 0, but must be positive to divide by"},
                  {"9223372036854775807 + 1", ": `9223372036854775807 + 1` overflows 64 bits"},
                  {"range(100000)", ": `range(100000)` has more than 65536 items"}});
}

TEST(Expression, RefusesWhatItCannotParse) {
  expect_results({{"1 +", ": expected a value, but the string ends"},
                  {"1 < 2 < 3", ": expected an operator, but found `<`"},
                  {"ceil_dv(1, 2)", ": there is no function `ceil_dv`; did you mean `ceil_div`?"},
                  {"gcd(1)", ": `gcd` does not take 1 argument"},
                  {"'open", ": this string is not closed"}});
  EXPECT_EQ(result_of(std::string(100, '(')), ": this is nested too deeply");
}

}  // namespace
}  // namespace kvcontract
