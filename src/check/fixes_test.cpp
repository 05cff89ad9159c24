#include <gtest/gtest.h>

#include "check/check.h"
#include "check/ranking.h"
#include "resolve/gather.h"

namespace kvcontract {
namespace {

// Returns how many choices there were.
int expect_each_choice_passes(const Request& request) {
  static const Library library;
  const Deployment deployment = gather(library, request).at(0);
  const Resolved resolved(deployment);
  const Report report = check(resolved);
  int choices = 0;
  if (report.count(Severity::error) != 1) return choices;
  for (const Overlay& choice : report.findings[0].fix.choices) {
    EXPECT_EQ(check(resolved.with(choice)).verdict(), Verdict::pass) << report.findings[0].fix.text;
    ++choices;
  }
  EXPECT_EQ(check(resolved).verdict(), Verdict::fail) << "trying a fix changed the original";
  return choices;
}

TEST(Fixes, EveryProposedSettingPasses) {
  for (const char* runtime : {"vllm", "sglang", "tensorrt-llm"}) {
    int choices = 0;
    for (const char* setting : {"tensor_parallel=3", "tensor_parallel=12", "block_size=24"}) {
      choices += expect_each_choice_passes({{"fixtures/shortfin/model.json"}, runtime, {setting}});
    }
    EXPECT_GE(choices, 3) << runtime;
  }
}

TEST(Fixes, ARepairedKeyPasses) {
  EXPECT_EQ(expect_each_choice_passes(
                {{"fixtures/shortfin/model.json", "fixtures/shortfin/server.json"}}),
            1);
}

struct Candidate {
  int id = 0;
  Objections objections;
};

TEST(Ranking, OnlyADecisiveObjectionMakesTheFirstLikely) {
  std::vector<Candidate> causes{{1, {.is_untraced = true}}, {2, {.is_unnamed = true}}, {3, {}}};
  rank(causes);
  EXPECT_TRUE(causes[0].id == 3 && causes[1].id == 1 && causes[2].id == 2);
  EXPECT_EQ(confidence_in_first(causes), Confidence::possible);
  causes.erase(causes.begin() + 1);
  EXPECT_EQ(confidence_in_first(causes), Confidence::likely);
}

}  // namespace
}  // namespace kvcontract
