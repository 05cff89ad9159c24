#include "readers/test_support.h"

namespace kvcontract {
namespace {

const std::vector<std::string> known_names{"m.gguf", "m.irpa", "m.json", "m.mlir", "m.safetensors"};

// "damaged", "foreign", or "foreign model".
std::string kind_of_refusal(const std::string& name, const std::string& bytes) {
  try {
    return read_bytes(name, bytes).format;
  } catch (const ForeignFile& foreign) {
    return foreign.holds() != ForeignFile::Holds::nothing ? "foreign model" : "foreign";
  } catch (const InputError&) {
    return "damaged";
  }
}

TEST(Formats, ContentDecidesAndNotTheName) {
  EXPECT_EQ(read_bytes("m.json", gguf_file({}).header).format, "gguf");
  EXPECT_EQ(read_bytes("m.bin", safetensors_file({}).header).format, "safetensors");
  EXPECT_EQ(read_bytes("5f3a", " {\n\"a\": 1}").format, "json");
  EXPECT_EQ(read_bytes("ir.txt", "// note\n#map = affine_map<(d0) -> (d0)>\nmodule {\n}").format,
            "mlir");
}

TEST(Formats, NamesWhatAFailedDownloadLeft) {
  for (const std::string& name : known_names) {
    EXPECT_THAT(
        refusal(name, "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"),
        StartsWith(name + ", byte 0: this is a Git LFS pointer"));
    EXPECT_THAT(refusal(name, "\n<!DOCTYPE html><title>403</title>"), HasSubstr("a web page"));
    EXPECT_THAT(refusal(name, ""), HasSubstr("the file is empty"));
    EXPECT_EQ(kind_of_refusal(name, "<html>"), "damaged");
  }
  EXPECT_THAT(refusal("m.gguf", R"({"error": "gated"})"), HasSubstr(R"(starts with "{"error")"));
  EXPECT_THAT(refusal("m.gguf", std::string(2, '\0')), HasSubstr(R"(starts with "\x00\x00")"));
}

TEST(Formats, AsksForTheSourceOfACompiledModule) {
  EXPECT_THAT(refusal("m.vmfb", "anything"), HasSubstr("give the .mlir"));
  EXPECT_THAT(refusal("renamed", "PK\3\4....module.fb"), HasSubstr("give the .mlir"));
  EXPECT_THAT(refusal("s.yaml", "# serve\rblock-size: 8\r"), HasSubstr("CR alone"));
  EXPECT_THAT(refusal("m.mlir", "ML\xEFR"), HasSubstr("MLIR bytecode"));
}

TEST(Formats, TellsPickledWeightsFromOtherPickles) {
  EXPECT_EQ(kind_of_refusal("pytorch_model.bin", "PK\3\4"), "foreign model");
  EXPECT_EQ(kind_of_refusal("consolidated.00.pth", "\x80\2"), "foreign model");
  EXPECT_EQ(kind_of_refusal("training_args.bin", "PK\3\4"), "foreign");
}

TEST(Formats, OtherFilesAreForeign) {
  EXPECT_EQ(kind_of_refusal("index.html", "<html>"), "foreign");
  EXPECT_EQ(kind_of_refusal("log.jsonl", "{\"a\": 1}\n{\"a\": 2}\n"), "foreign");
  EXPECT_EQ(kind_of_refusal("settings.conf", "#port = 80\nserver {\n"), "foreign");
  EXPECT_EQ(kind_of_refusal("run.py", "util.main()\n"), "foreign");
  EXPECT_EQ(kind_of_refusal("DONE", ""), "foreign");
}

}  // namespace
}  // namespace kvcontract
