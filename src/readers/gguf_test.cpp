#include "readers/limits.h"
#include "readers/test_support.h"
#include "testing/temporary_folder.h"
#include "testing/toy_llama.h"

namespace kvcontract {
namespace {

constexpr std::size_t tensor_count_offset = 8;
constexpr std::size_t key_count_offset = 16;

ModelFile small_gguf(std::endian byte_order = std::endian::little) {
  return gguf_file({{"general.architecture", "llama"},
                    {"llama.attention.head_count_kv", Value::List{4, 0, 2}},
                    {"llama.rope.freq_base", 0.5},
                    {"llama.causal", true}},
                   {{"norm", {6}, "f32"}, {"attn_k", {3, 64}, "q8_0"}}, byte_order);
}

// A file whose one key, `k`, has this type and these bytes.
std::string gguf_with_value(std::uint32_t type, const std::string& value_bytes) {
  return with_number(gguf_file({}).header, key_count_offset, 1) + number_bytes(1) + "k" +
         number_bytes(type, 4) + value_bytes;
}

TEST(Gguf, ReadsKeysAndTensorsInEitherByteOrder) {
  for (const std::endian byte_order : {std::endian::little, std::endian::big}) {
    const Document document = read_bytes("m", small_gguf(byte_order).bytes());
    EXPECT_EQ(document.format, "gguf");
    EXPECT_EQ(document.keys["llama"].literal(),
              "{attention: {head_count_kv: [4, 0, 2]}, causal: true, rope: {freq_base: 0.5}}");
    ASSERT_EQ(document.weights.size(), 2);
    EXPECT_EQ(document.weights[1].name, "attn_k");
    EXPECT_EQ(document.weights[1].shape, (Shape{3, 64}));
    EXPECT_EQ(document.weights[1].dtype, "q8_0");
  }
}

TEST(Gguf, OriginsPointAtTheBytes) {
  const std::string bytes = small_gguf().bytes();
  const Document document = read_bytes("m.gguf", bytes);
  const Origin& third = *document.keys["llama"]["attention"]["head_count_kv"].list()[2].origin();
  EXPECT_EQ(third.file, "m.gguf");
  EXPECT_EQ(third.key, "llama.attention.head_count_kv[2]");
  EXPECT_EQ(bytes.substr(*third.byte_offset, 4), number_bytes(2, 4));
  EXPECT_EQ(document.weights[1].origin.byte_offset, bytes.find("attn_k") - 8);
}

TEST(Gguf, ReadsEveryNumberType) {
  const auto all_ones = [](std::uint32_t type) {
    return read_bytes("m", gguf_with_value(type, number_bytes(~0ULL))).keys["k"].literal();
  };
  EXPECT_EQ(all_ones(0), "255");
  EXPECT_EQ(all_ones(2), "65535");
  EXPECT_EQ(all_ones(4), "4294967295");
  EXPECT_EQ(all_ones(10), "1.8446744073709552e+19");
  for (const std::uint32_t signed_type : {1, 3, 5, 11}) EXPECT_EQ(all_ones(signed_type), "-1");
  const std::string f64 = gguf_with_value(12, number_bytes(std::bit_cast<std::uint64_t>(0.1)));
  EXPECT_EQ(read_bytes("m", f64).keys["k"], 0.1);
}

TEST(Gguf, SaysWhatIsStoredInAnUnusualWay) {
  const auto encoding = [](const std::string& bytes) {
    return read_bytes("m", bytes).keys["gguf"];
  };
  EXPECT_TRUE(encoding(small_gguf().bytes()).is_nothing());
  EXPECT_EQ(encoding(small_gguf(std::endian::big).bytes())["byte_order"], "big");
  EXPECT_EQ(encoding(gguf_with_value(10, number_bytes(7)))["types"]["k"], "u64");
}

TEST(Gguf, KeepsAKeyThatIsAlsoAPrefix) {
  const Value keys =
      read_bytes("m", gguf_file({{"a.b", 1}, {"a.b.c", 2}, {"a.b-", 3}}).header).keys;
  EXPECT_EQ(keys.literal(), "{a: {b: 1, b-: 3, b.c: 2}}");
}

TEST(Gguf, KeepsOnlyTheLengthOfAVocabulary) {
  const Value::List tokens(30000, "token");  // several buffers of the cursor
  const Value keys = read_bytes("m", gguf_file({{"tokens", tokens},
                                                {"types", Value::List(30000, 1)},
                                                {"template", std::string(5000, 'x')},
                                                {"last", 7}})
                                         .header)
                         .keys;
  EXPECT_EQ(keys.literal(), "{last: 7, template: ?, tokens: [30000 items], types: [30000 items]}");
}

TEST(Gguf, NeverReadsTheWeights) {
  const ToyLlama terabyte{.embedding_length = 1 << 19, .vocab_size = 1 << 19};
  const TemporaryFolder folder;
  const Document document = read_document(Input::open(
      folder.write("m.gguf", gguf_file(terabyte.gguf_keys(), terabyte.gguf_tensors()))));
  EXPECT_EQ(document.weights.size(), 30);
  EXPECT_TRUE(document.cut_files.empty());
}

TEST(Gguf, EveryCutShows) { expect_every_cut_to_show("m.gguf", small_gguf()); }

TEST(Gguf, ReadsVersionsTwoAndThreeOnly) {
  const auto version = [](int number) {
    return refusal("m", with_number(small_gguf().bytes(), 4, number, 4));
  };
  EXPECT_THAT(version(1), StartsWith("m, byte 4: this is GGUF version 1, which"));
  EXPECT_EQ(version(2), "accepted");
  EXPECT_THAT(version(0), HasSubstr("version 0"));
  EXPECT_THAT(version(4), HasSubstr("version 4"));
}

TEST(Gguf, RefusesAbsurdCounts) {
  const std::string bytes = small_gguf().bytes();
  EXPECT_EQ(refusal("m", with_number(bytes, tensor_count_offset, 1ULL << 40)),
            "m, byte 8: the file claims 1099511627776 tensors; the limit is 131072");
  EXPECT_THAT(refusal("m", with_number(bytes, key_count_offset, limits::keys + 1)),
              HasSubstr("keys; the limit is"));
  EXPECT_THAT(refusal("m", with_number(bytes, key_count_offset, 1000)), HasSubstr("bytes remain"));
  EXPECT_THAT(refusal("m", with_number(bytes, 24, ~0ULL)), HasSubstr("a key needs"));
  EXPECT_THAT(refusal("m", gguf_with_value(9, number_bytes(4, 4) + number_bytes(1ULL << 62))),
              HasSubstr("items in `k`; the limit is"));
  EXPECT_THAT(refusal("m", gguf_with_value(13, "12345678")), HasSubstr("unknown value type 13"));
}

TEST(Gguf, RefusesPastItsLimits) {
  const std::string array_of_one_array = number_bytes(9, 4) + number_bytes(1);
  EXPECT_THAT(refusal("m", gguf_with_value(9, repeated(array_of_one_array, 100))),
              HasSubstr("limit of 64 levels"));
  EXPECT_THAT(refusal("m", gguf_file({{std::string(limits::name_bytes + 1, 'k'), 1}}).header),
              HasSubstr("a key has 4097 bytes"));

  const TemporaryFolder folder;
  const ModelFile huge{gguf_with_value(8, number_bytes(1ULL << 30)), 1ULL << 30};
  EXPECT_THAT(refusal(Input::open(folder.write("m", huge))), HasSubstr("header passes the limit"));
  const Value::List strings(limits::kept_members, std::string(limits::name_bytes, 'x'));
  EXPECT_THAT(refusal("m", gguf_file({{"k", strings}}).header),
              HasSubstr("strings pass the limit"));
}

TEST(Gguf, RefusesOnlyConflictingDuplicateKeys) {
  EXPECT_EQ(refusal("m", gguf_file({{"k", 1}, {"k", 1}}).header), "accepted");
  EXPECT_EQ(refusal("m", gguf_file({{"k", 1}, {"k", 2}}).header),
            "m, byte 54: `k` is given twice with different values");
}

TEST(Gguf, RefusesImpossibleTensors) {
  const auto tensors = [](const std::vector<TestTensor>& list) {
    return refusal("m", gguf_file({}, list).header);
  };
  EXPECT_THAT(tensors({{"w", {2}}, {"w", {2}}}), HasSubstr("`w` is listed twice"));
  EXPECT_THAT(tensors({{"w", {1, 1, 1, 1, 1}}}), HasSubstr("claims 5 axes"));
  EXPECT_THAT(tensors({{"w", {2, 48}, "q8_0"}}), HasSubstr("rows of 48 values"));

  constexpr std::size_t first_size_offset = 24 + 8 + 1 + 4;
  const std::string bytes = gguf_file({}, {{"w", {4, 4}}}).header;
  EXPECT_THAT(refusal("m", with_number(bytes, first_size_offset, 1ULL << 62)),
              HasSubstr("would end past"));
  EXPECT_THAT(refusal("m", with_number(bytes, first_size_offset, ~0ULL)), HasSubstr("size past"));
}

TEST(Gguf, KeepsTheShapeOfATensorOfUnknownType) {
  constexpr std::size_t type_offset = 24 + 8 + 1 + 4 + 2 * 8;
  const std::string bytes =
      with_number(gguf_file({}, {{"w", {3, 5}}}).bytes(), type_offset, 999, 4);
  const Weight weight = read_bytes("m", bytes).weights.at(0);
  EXPECT_EQ(weight.shape, (Shape{3, 5}));
  EXPECT_EQ(weight.dtype, "");
}

TEST(Gguf, HonoursTheAlignment) {
  const auto aligned = [](const Value& alignment) {
    return gguf_file({{"general.alignment", alignment}}, {{"w", {4}}}).header;
  };
  EXPECT_EQ(read_bytes("m", aligned(4096)).cut_files.at(0).needed_bytes, 4096 + 8);
  EXPECT_THAT(refusal("m", aligned(0)), HasSubstr("`general.alignment` must be"));
}

}  // namespace
}  // namespace kvcontract
