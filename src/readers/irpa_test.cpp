#include "readers/test_support.h"

namespace kvcontract {
namespace {

constexpr std::size_t next_header_offset = 16;
constexpr std::size_t entry_count_offset = 32;
constexpr std::size_t first_entry_offset = 96;

ModelFile small_irpa(const std::string& dataset_entry = "__SHARK_DATASET__") {
  return irpa_file({{dataset_entry, R"({"llama.attention.head_count_kv": 4})"}},
                   {{"blk.0.attn_k.weight", {6, 5}, "float16"}});
}

TEST(Irpa, ReadsHyperparametersUnderEitherName) {
  for (const char* name : {"__SHARK_DATASET__", "__AMD_SHARK_DATASET__"}) {
    const std::string bytes = small_irpa(name).bytes();
    const Value kv_heads = read_bytes("m", bytes).keys["llama"]["attention"]["head_count_kv"];
    ASSERT_EQ(kv_heads, 4);
    EXPECT_EQ(kv_heads.origin()->key, "llama.attention.head_count_kv");
    EXPECT_EQ(kv_heads.origin()->byte_offset, bytes.find("4}"));
  }
}

TEST(Irpa, ReadsTensors) {
  const Document document = read_bytes("m", small_irpa().bytes());
  EXPECT_EQ(document.format, "irpa");
  ASSERT_EQ(document.weights.size(), 1);
  EXPECT_EQ(document.weights[0].name, "blk.0.attn_k.weight");
  EXPECT_EQ(document.weights[0].shape, (Shape{6, 5}));
  EXPECT_EQ(document.weights[0].dtype, "f16");
  EXPECT_EQ(document.weights[0].origin.byte_offset, first_entry_offset + 80);
}

TEST(Irpa, FollowsAppendedArchives) {
  const std::string first = small_irpa().bytes();
  const Document document = read_bytes("m", with_number(first, next_header_offset, first.size()) +
                                                irpa_file({}, {{"added", {7}}}).bytes());
  ASSERT_EQ(document.weights.size(), 2);
  EXPECT_EQ(document.weights[1].name, "added");
  EXPECT_TRUE(document.cut_files.empty());
}

TEST(Irpa, PassesOverErasedEntries) {
  const std::string erased = with_number(small_irpa().bytes(), first_entry_offset + 8, 0, 4);
  const Document document = read_bytes("m", erased);
  EXPECT_EQ(document.keys.literal(), "{}");
  EXPECT_EQ(document.weights.size(), 1);
}

TEST(Irpa, EveryCutShows) { expect_every_cut_to_show("m.irpa", small_irpa()); }

TEST(Irpa, RefusesDamagedTables) {
  const auto damaged = [](std::size_t offset, std::uint64_t number) {
    return refusal("m", with_number(small_irpa().bytes(), offset, number));
  };
  EXPECT_THAT(damaged(4, 1), StartsWith("m, byte 4: this is IRPA version 1"));
  EXPECT_THAT(damaged(next_header_offset, ~0ULL), HasSubstr("the next header cannot be"));
  EXPECT_THAT(damaged(next_header_offset, 96), HasSubstr("a header should start here"));
  EXPECT_THAT(damaged(entry_count_offset, 1ULL << 50), HasSubstr("entries; the limit is"));
  EXPECT_EQ(damaged(first_entry_offset, 0), "m, byte 96: an entry cannot have 0 bytes");
  EXPECT_THAT(damaged(first_entry_offset + 20, ~0ULL), HasSubstr("do not fit their segment"));
}

TEST(Irpa, RefusesDatasetEntriesOfTheWrongKind) {
  EXPECT_THAT(refusal("m", irpa_file({{"__SHARK_DATASET__", "[]"}}).header),
              HasSubstr("holds a list"));
  EXPECT_THAT(refusal("m", irpa_file({{"__SHARK_SHARD_RANKS__", "[null]"}}).header),
              HasSubstr("not a rank"));
}

}  // namespace
}  // namespace kvcontract
