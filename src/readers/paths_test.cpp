#include "readers/paths.h"

#include <sys/stat.h>

#include <filesystem>

#include "core/text.h"
#include "readers/limits.h"
#include "readers/test_support.h"
#include "testing/temporary_folder.h"

namespace kvcontract {
namespace {

class Paths : public ::testing::Test {
 protected:
  // "m.gguf(a b, missing x)" for each document, then "skipped README" for each other file.
  std::string read(std::vector<std::string> names = {""}) const {
    for (std::string& name : names) name = folder.path(name);
    const Evidence evidence = read_paths(names);
    const auto file_name = [](const std::filesystem::path& path) {
      return path.filename().string();
    };
    std::vector<std::string> items;
    for (const Document& document : evidence.documents) {
      std::vector<std::string> contents;
      for (const Weight& weight : document.weights) contents.push_back(weight.name);
      for (const Value& part : document.other_parts) contents.push_back("missing " + part.text());
      for (const CutFile& cut : document.cut_files)
        contents.push_back("cut " + file_name(cut.path));
      items.push_back(file_name(document.path) + '(' + join(contents, ", ") + ')');
    }
    const std::vector<std::string> kinds{"skipped ", "open ", "blocking "};
    for (const Unchecked& item : evidence.unread) {
      items.push_back(kinds[static_cast<std::size_t>(item.kind)] + file_name(item.subject));
    }
    return join(items, "; ");
  }

  void write_split_gguf() const {
    folder.write("m-00001-of-00002.gguf", gguf_file({{"split.count", 2}, {"k", 7}}, {{"a", {1}}}));
    folder.write("m-00002-of-00002.gguf", gguf_file({{"split.count", 2}}, {{"b", {1}}}));
  }

  void write_shard(const std::string& stem, const std::string& weight) const {
    folder.write(stem + ".safetensors", safetensors_file({{weight, {1}}}));
  }

  void write_index(const std::string& name) const {
    folder.write(name, R"({"weight_map": {"a": "a.safetensors", "b": "b.safetensors"}})");
  }

  void link(const std::string& name, const std::string& target) const {
    std::filesystem::create_symlink(target, folder.path(name));
  }

  TemporaryFolder folder;
};

TEST_F(Paths, ListsWhatItSkipsInAFolder) {
  for (const char* name : {"c.json", "._c.json", "deeper/c.json"}) folder.write(name, "{}");
  folder.write("README.md", "# Model");
  folder.write("m.vmfb", "PK");
  folder.write("z.json", ModelFile{"[", limits::json_bytes});
  EXPECT_EQ(read(),
            "c.json(); skipped ._c.json; skipped README.md; skipped deeper; blocking m.vmfb; "
            "skipped z.json");
}

TEST_F(Paths, ANamedFileMustBeRead) {
  folder.write("README.md", "# Model");
  folder.write("z.json", ModelFile{"[", limits::json_bytes});
  EXPECT_EQ(read({"", "README.md", "z.json", "absent"}),
            "blocking README.md; blocking z.json; blocking absent");
}

TEST_F(Paths, ADamagedFileBlocksEvenInAFolder) {
  folder.write("m.gguf", "GGUF");
  EXPECT_EQ(read(), "blocking m.gguf");
}

TEST_F(Paths, ReadsAFileOnceAndKnowsWhetherItWasNamed) {
  folder.write("real/a.json", "{}");
  folder.write("real/b.json", "{}");
  link("alias", "real");
  const Evidence evidence = read_paths({folder.path("real"), folder.path("alias/./b.json")});
  ASSERT_EQ(evidence.documents.size(), 2);
  EXPECT_TRUE(evidence.documents[0].named);
  EXPECT_FALSE(evidence.documents[1].named);
}

TEST_F(Paths, BrokenLinksBlockOnlyUnderTheNameOfAModelFile) {
  link("loop", "loop");
  link("loop.json", "loop.json");
  link("m.gguf", "nowhere");
  link("self", ".");
  EXPECT_EQ(read(), "skipped loop; blocking loop.json; blocking m.gguf; skipped self");
}

TEST_F(Paths, NeverWaitsOnAPipe) {
  ASSERT_EQ(::mkfifo(folder.path("c.json").c_str(), 0600), 0);
  ASSERT_EQ(::mkfifo(folder.path("control").c_str(), 0600), 0);
  EXPECT_EQ(read(), "blocking c.json; skipped control");
  EXPECT_THAT(read_paths({folder.path("c.json")}).unread.at(0).reason,
              HasSubstr("not a regular file"));
}

TEST_F(Paths, AFileThatShrinksIsAnError) {
  const Input input = Input::open(folder.write("c.json", "{}"));
  folder.write("c.json", "");
  EXPECT_THAT(refusal(input), HasSubstr("shrank"));
}

TEST_F(Paths, AnyPartOfASplitGgufGivesTheWhole) {
  write_split_gguf();
  EXPECT_EQ(read(), "m-00001-of-00002.gguf(a, b)");
  EXPECT_EQ(read({"m-00002-of-00002.gguf", ""}), "m-00001-of-00002.gguf(b, a)");
  EXPECT_EQ(read_paths({folder.path("m-00002-of-00002.gguf")}).documents.at(0).keys["k"], 7);
}

TEST_F(Paths, ReportsAMissingOrDamagedPart) {
  write_split_gguf();
  const std::string second = "m-00002-of-00002.gguf";
  const std::string incomplete = "m-00001-of-00002.gguf(a, missing " + second + ")";
  folder.write(second, gguf_file({{"split.count", 2}}, {{"b", {1}}}).header);
  EXPECT_EQ(read(), "m-00001-of-00002.gguf(a, b, cut " + second + ")");
  folder.write(second, "<html>");
  EXPECT_EQ(read(), incomplete + "; blocking " + second);
  EXPECT_EQ(read({"m-00001-of-00002.gguf"}), incomplete + "; blocking " + second);
  std::filesystem::remove(folder.path(second));
  EXPECT_EQ(read(), incomplete);
}

TEST_F(Paths, RefusesARenamedPart) {
  EXPECT_THAT(refusal("m.gguf", gguf_file({{"split.count", 3}}).header),
              HasSubstr("named like `NAME-00001-of-00003.gguf`"));
}

TEST_F(Paths, AnIndexGathersItsShardsThroughLinks) {
  write_index("index.json");
  write_shard("blobs/1f", "a");
  link("a.safetensors", "blobs/1f.safetensors");
  EXPECT_EQ(read({"index.json"}), "index.json(a, missing b.safetensors)");
  write_shard("b", "b");
  EXPECT_EQ(read(), "index.json(a, b); skipped blobs");
}

TEST_F(Paths, TwoIndexesEachGetTheShards) {
  write_index("index.json");
  write_index("old.json");
  write_shard("a", "a");
  write_shard("b", "b");
  EXPECT_EQ(read(), "index.json(a, b); old.json(a, b)");
}

TEST_F(Paths, ShardsWithoutAnIndexJoinByName) {
  write_shard("m-01-of-02", "b");
  EXPECT_EQ(read(), "m-01-of-02.safetensors(b, missing m-02-of-02.safetensors)");
  write_shard("m-00-of-02", "a");
  EXPECT_EQ(read(), "m-00-of-02.safetensors(a, b)");
  write_shard("m-02-of-02", "c");
  EXPECT_EQ(read(), "m-00-of-02.safetensors(a, b, c)");
}

TEST_F(Paths, AShardedArchiveGathersItsRanks) {
  folder.write("m.irpa", irpa_file({{"__SHARK_SHARD_RANKS__", "[0, 0, 1]"}}));
  folder.write("m.rank0.irpa", irpa_file({}, {{"w.shard.0", {1}}}));
  EXPECT_EQ(read(), "m.irpa(w.shard.0, missing m.rank1.irpa)");
}

}  // namespace
}  // namespace kvcontract
