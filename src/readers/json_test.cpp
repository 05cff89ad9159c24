#include "readers/json.h"

#include <cmath>

#include "readers/limits.h"
#include "readers/test_support.h"

namespace kvcontract {
namespace {

const std::string small_json = R"({
  "név": "a\"b",
  "cache": {"heads": 32, "sizes": [1, 4]},
  "window": null
})";

std::string as_utf16(std::u16string_view text, std::endian byte_order) {
  std::string bytes = number_bytes(0xFEFF, 2, byte_order);
  for (const char16_t unit : text) bytes += number_bytes(unit, 2, byte_order);
  return bytes;
}

TEST(Json, EveryValueKnowsItsPlace) {
  const Value keys = read_bytes("c.json", small_json).keys;
  const Origin& heads = *keys["cache"]["heads"].origin();
  EXPECT_EQ(heads.place(), "c.json:3:22");
  EXPECT_EQ(heads.key, "cache.heads");
  EXPECT_EQ(underlined(heads), "32");
  EXPECT_EQ(underlined(*keys["cache"]["sizes"].origin()), "[1, 4]");
  EXPECT_EQ(keys["cache"]["sizes"].list()[1].origin()->key, "cache.sizes[1]");
  EXPECT_EQ(underlined(*keys.origin()), "{");
  EXPECT_EQ(keys["név"], "a\"b");
  EXPECT_EQ(keys["név"].origin()->place(), "c.json:2:10");  // columns count code points
  EXPECT_TRUE(keys["window"].is(Value::Type::null));
}

TEST(Json, ReadsWhatPythonWrites) {
  const Value::List numbers =
      read_bytes("c.json",
                 "[Infinity, -Infinity, NaN, 1e-05, 8.0, 1000000000000000019884624838656]")
          .keys.list();
  EXPECT_EQ(numbers[0].real(), INFINITY);
  EXPECT_EQ(numbers[1].real(), -INFINITY);
  EXPECT_TRUE(std::isnan(numbers[2].real()));
  EXPECT_EQ(numbers[3].real(), 1e-5);
  EXPECT_TRUE(numbers[4].is(Value::Type::real));
  EXPECT_DOUBLE_EQ(numbers[5].real(), 1e30);
}

TEST(Json, NonFiniteNumbersAreWholeTokens) {
  const Value::List items = parse_json(R"([-Infinity ,"NaN",-0,0,NaN])", "c.json").list();
  EXPECT_EQ(underlined(*items[0].origin()), "-Infinity");
  EXPECT_EQ(items[1], "NaN");
  EXPECT_EQ(items[2], 0);
  EXPECT_EQ(items[3], 0);
  EXPECT_EQ(underlined(*items[4].origin()), "NaN");
  EXPECT_EQ(underlined(*parse_json("Infinity", "c.json").origin()), "Infinity");
  for (const char* text : {"[1NaN]", "[NaN.5]", "[1e-Infinity]", "[-NaN]", "{NaN: 1}"})
    EXPECT_THAT(refusal("c.json", text), HasSubstr("not valid JSON")) << text;
}

TEST(Json, DecodesEscapesAndKeepsAnyOtherBytes) {
  EXPECT_EQ(parse_json(R"("a\n\u00e9é\\u\u20ac \ud83d\ude00\"z")", ""), "a\néé\\u€ 😀\"z");
  EXPECT_EQ(parse_json("\"caf\xE9\\t\xFF\"", ""), "caf\xE9\t\xFF");
  EXPECT_EQ(parse_json(R"("\udc80\t")", ""), "\\udc80\t");
  EXPECT_EQ(parse_json(R"({"\u0061b": 1})", "")["ab"], 1);
  EXPECT_THROW(parse_json("\xEF\xBB\xBF{}", ""), InputError);  // only a file may start so
}

TEST(Json, ASyntaxErrorIsPlacedWhereItStarts) {
  const std::pair<const char*, int> columns[] = {{R"({"a" "b"})", 6},
                                                 {R"({"a": 1 "b": 2})", 9},
                                                 {"[1 23]", 4},
                                                 {"[1}", 3},
                                                 {"{12: 1}", 2},
                                                 {R"({"a": , })", 7},
                                                 {"[01]", 3},
                                                 {"[1e999]", 2},
                                                 {R"(["ab\q"])", 5},
                                                 {R"(["a\udcZZ"])", 4},
                                                 {"[\"ab\tc\"]", 5},
                                                 {"{} 12", 4},
                                                 {R"(["\ud83dx\ude00"])", 3}};
  for (const auto& [text, column] : columns) {
    EXPECT_THAT(refusal("c.json", text),
                StartsWith("c.json:1:" + std::to_string(column) + ": not valid JSON"));
  }
}

TEST(Json, ReadsWhatWindowsSaves) {
  const std::u16string text = u"{\r\n\"é\": 8\r\n}\r\n";
  for (const std::string& bytes :
       {std::string("\xEF\xBB\xBF{\r\n\"é\": 8\r\n}"), as_utf16(text, std::endian::little),
        as_utf16(text, std::endian::big)}) {
    const Value value = read_bytes("c.json", bytes).keys["é"];
    ASSERT_EQ(value, 8);
    EXPECT_EQ(value.origin()->place(), "c.json:2:6");
    EXPECT_EQ(*value.origin()->span->line_text, "\"é\": 8");
  }
  EXPECT_THAT(refusal("c.json", as_utf16(text, std::endian::little) + "x"), HasSubstr("UTF-16"));
}

TEST(Json, NamesTheUsualSlips) {
  EXPECT_EQ(refusal("c.json", "{\"a\": 1,\n}"),
            "c.json:2:1: JSON allows no comma before a closing bracket");
  EXPECT_EQ(refusal("c.json", "{\"a\": 1 // heads\n}"), "c.json:1:9: JSON has no comments");
  EXPECT_THAT(refusal("c.json", "{\"a\": True}"), StartsWith("c.json:1:7: not valid JSON"));
  EXPECT_EQ(refusal("c.json", "Entry not found"),
            "c.json:1:1: this is not JSON: it starts with \"Entry not found\"");
}

TEST(Json, DoesNotEndAtAZeroByte) {
  EXPECT_THAT(refusal("c.json", std::string("{}\0{}", 5)), HasSubstr("more follows its end"));
}

TEST(Json, EveryCutIsRefused) {
  for (std::size_t size = 1; size < small_json.size(); ++size) {
    EXPECT_THAT(refusal("c.json", small_json.substr(0, size)), StartsWith("c.json:"));
  }
  EXPECT_THAT(refusal("c.json", "{\"a\": [1,\n"), HasSubstr("2:1: the JSON ends before"));
}

TEST(Json, RefusesOnlyConflictingDuplicateKeys) {
  EXPECT_EQ(refusal("c.json", R"({"a": [1], "a": [1]})"), "accepted");
  EXPECT_EQ(refusal("c.json", "{\"a\": 8,\n \"a\": 32}"),
            "c.json:2:7: `a` is given twice with different values, here and at c.json:1:7");
}

TEST(Json, KeepsOnlyTheLengthOfALongList) {
  const std::string items = repeated("[0],", limits::kept_members);
  const Value keys = read_bytes("c.json", "{\"a\": [" + items + "[0]],\n\"b\": 2}").keys;
  EXPECT_EQ(keys.literal(), "{a: [8193 items], b: 2}");
  EXPECT_EQ(keys["b"].origin()->place(), "c.json:2:6");
}

TEST(Json, RefusesPastItsLimits) {
  EXPECT_EQ(refusal("c.json", std::string(64, '[') + std::string(64, ']')), "accepted");
  EXPECT_EQ(refusal("c.json", std::string(100000, '[')),
            "c.json:1:65: nesting passes the limit of 64 levels");
  EXPECT_THAT(refusal("c.json", "[0." + std::string(limits::json_token_bytes, '0') + "1]"),
              HasSubstr("escapes pass the limit"));
  const std::string thousand = "[" + repeated("0,", 999) + "0],";
  EXPECT_THAT(refusal("c.json", "[" + repeated(thousand, limits::values / 1000 + 1)),
              HasSubstr("values pass the limit"));
}

}  // namespace
}  // namespace kvcontract
