#include <gtest/gtest.h>

#include "cli/test_run.h"

namespace kvcontract {
namespace {

class Edits : public testing::Test {
 protected:
  Edits() { std::filesystem::copy("fixtures/shortfin", here_.path()); }

  std::string read(const std::string& name) const {
    const Input input = Input::open(here_.path(name));
    return input.read_up_to(0, input.size());
  }

  Workplace here_;
};

TEST_F(Edits, MendAKeyAndNothingElse) {
  std::string mended = read("server.json");
  mended.replace(mended.find("\"attn_head_count\": 32"), 21, "\"attn_head_count\": 8");
  EXPECT_EQ(here_.run({"check", "--fix", "model.json", "server.json", "model.mlir"}).exit, 0);
  EXPECT_EQ(read("server.json"), mended);
}

TEST_F(Edits, GoWhereTheValueIsSetAndKeepHowTheFileWasSaved) {
  const std::string script = ". ./site.env\nvllm serve model.json --max-model-len=$LENGTH\n";
  here_.write("serve.sh", script);
  here_.write("site.env", "\xEF\xBB\xBFNAME=é LENGTH='16k' # long\r\nB=1");
  std::filesystem::permissions(here_.path("site.env"), std::filesystem::perms::owner_all);
  const Value edit = here_.run({"check", "serve.sh"}).findings()[0]["edits"].list().at(0);
  EXPECT_EQ(edit, parse_json(R"({"file": "site.env", "line": 1, "column": 16, "length": 3,
                                 "text": "8192", "certain": true})",
                             ""));
  EXPECT_EQ(here_.run({"check", "--fix", "serve.sh"}).exit, 0);
  EXPECT_EQ(read("site.env"), "\xEF\xBB\xBFNAME=é LENGTH='8192' # long\r\nB=1");
  EXPECT_EQ(read("serve.sh"), script);
  EXPECT_EQ(std::filesystem::status(here_.path("site.env")).permissions(),
            std::filesystem::perms::owner_all);
}

TEST_F(Edits, NoLineIsShownThatHoldsASecretWithNoName) {
  here_.write("list.txt", "opensesame 99999\n");
  here_.write("serve.sh",
              "read a n < list.txt; vllm serve model.json --api-key $a --max-model-len $n");
  const Ran ran = here_.run({"check", "--diff", "serve.sh"});
  EXPECT_EQ(ran.exit, 1);
  EXPECT_FALSE(ran.says("opensesame")) << ran.text;
  EXPECT_TRUE(ran.says("--api-key (no bearing on the verdict)")) << ran.text;
}

TEST_F(Edits, AContextThatYarnWasMeantToExtendIsNotCut) {
  const std::string script = R"(vllm serve model.json --max-model-len 32768 --hf-overrides \
    '{"rope_parameters": {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 8192}}')";
  here_.write("serve.sh", script);
  EXPECT_EQ(here_.run({"check", "--fix", "serve.sh"}).exit, 1);
  EXPECT_EQ(read("serve.sh"), script);
}

TEST_F(Edits, ASuggestionIsShownWithoutSecretsAndNotMade) {
  const std::string script = "KEY=hunter22\nvllm serve model.json --api-key opensesame -tp 3\n";
  here_.write("serve.sh", script);
  const Ran ran = here_.run({"check", "--diff", "serve.sh"});
  EXPECT_EQ(ran.exit, 1);
  EXPECT_TRUE(
      ran.text.starts_with("--- a/serve.sh\n+++ b/serve.sh\n"
                           "@@ -2 +2 @@ suggestion: heads-divide-ranks\n"
                           "-vllm serve model.json --api-key ********** -tp 3\n"
                           "+vllm serve model.json --api-key ********** -tp 2\n"))
      << ran.text;
  EXPECT_FALSE(ran.says("opensesame") || ran.says("hunter22"));
  EXPECT_EQ(here_.run({"check", "--fix", "serve.sh"}).exit, 1);
  EXPECT_EQ(read("serve.sh"), script);
}

TEST_F(Edits, LeaveAValueThatIsWorkedOutOrThatAnotherServerShares) {
  for (const std::string script :
       {"vllm serve model.json --max-model-len $((16 * 1024))\n",
        "N=16; vllm serve model.json --max-model-len ${N}000\n",
        "N=16000; vllm serve model.json --max-model-len $N\n"
        "VLLM_ALLOW_LONG_MAX_MODEL_LEN=1 vllm serve model.json --max-model-len $N\n"}) {
    here_.write("serve.sh", script);
    EXPECT_EQ(here_.run({"check", "--fix", "serve.sh"}).exit, 1) << script;
    EXPECT_EQ(read("serve.sh"), script);
  }
}

TEST_F(Edits, AreInSarif) {
  here_.write("server.yaml", "model: model.json\nmax-model-len: \"9000\"\n");
  const Value log = parse_json(here_.run({"check", "--format", "sarif", "server.yaml"}).text, "");
  const Value change =
      log["runs"].list()[0]["results"].list()[0]["fixes"].list()[0]["artifactChanges"].list()[0];
  EXPECT_EQ(change["artifactLocation"]["uri"], "server.yaml");
  EXPECT_EQ(change["replacements"].list()[0],
            parse_json(R"({"deletedRegion": {"startLine": 2, "startColumn": 17, "endColumn": 21},
                           "insertedContent": {"text": "8192"}})",
                       ""));
}

}  // namespace
}  // namespace kvcontract
