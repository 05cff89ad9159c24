#include <gtest/gtest.h>

#include <algorithm>

#include "cli/test_run.h"
#include "language/rulebook.h"
#include "properties/cases/case.h"

namespace kvcontract {
namespace {

// Whether `text` has the template's literal parts, in order, and something for each of the others.
bool could_be_rendered_from(const Template& message, const std::string& text) {
  std::size_t at = 0;
  for (const Expression& part : message) {
    if (part.kind != Expression::Kind::literal) {
      ++at;
    } else if ((at = text.find(part.value.plain(), at)) == std::string::npos) {
      return false;
    } else {
      at += part.value.plain().size();
    }
  }
  return at <= text.size();
}

TEST(Rules, EachHasAMeaningAnExampleAndAFix) {
  Library library;
  for (const RuleEntry& entry : rule_entries(library)) {
    SCOPED_TRACE(entry.id + " needs `about` in its contract, and a table in contracts/rules/");
    EXPECT_NE(entry.meanings[0].text, unstated_meaning);
    EXPECT_TRUE(!entry.example.empty() && entry.example.find('{') == std::string::npos);
    EXPECT_TRUE(entry.fix.ends_with('.'));
  }
}

TEST(Rules, IncludeEveryPropertyOfKernels) {
  for (const std::string_view name : property_names)
    EXPECT_EQ(Workplace().run({"rules", std::string(name)}).exit, 0) << name;
}

TEST(Rules, ExamplesAreWhatTheRuntimesContractsSay) {
  Library library;
  std::multimap<std::string, const Template*> messages;
  for (const std::string& name : library.runtime_names()) {
    const Runtime& runtime = *library.runtime(name);
    for (const Rule& rule : runtime.contract(runtime.newest_release()).rules) {
      if (!rule.advice.message.empty()) messages.emplace(rule.id, &rule.advice.message);
    }
  }
  ASSERT_GT(messages.size(), 100U);
  for (const RuleEntry& entry : rule_entries(library)) {
    const auto [first, end] = messages.equal_range(entry.id);
    const auto is_not_a_runtimes = [](const RuleEntry::Meaning& meaning) {
      return meaning.contracts.empty() || meaning.contracts[0].ends_with(" families");
    };
    if (first == end || std::ranges::any_of(entry.meanings, is_not_a_runtimes)) continue;
    EXPECT_TRUE(std::any_of(first, end, [&](const auto& message) {
      return could_be_rendered_from(*message.second, entry.example);
    })) << entry.id;
  }
}

TEST(Rules, AreListedInTheDocs) {
  const Input page = Input::open("docs/rules.md");
  EXPECT_TRUE(Workplace().run({"rules", "--format", "markdown"}).text ==
              page.read_up_to(0, page.size()))
      << "run: kvcontract rules --format markdown > docs/rules.md";
}

TEST(Rules, OneIsExplained) {
  const Workplace here;
  const Ran ran = here.run({"rules", "heads-divide-ranks"});
  EXPECT_TRUE(ran.says("the same number of query heads") && ran.says("over 3 shards")) << ran.text;
  const Ran mistyped = here.run({"rules", "kv-head-cuont"});
  EXPECT_TRUE(mistyped.exit == 2 && mistyped.says("did you mean `kv-head-count`?"));

  here.write("own/mine.toml",
             "format = 1\nname = 'mine'\n[rules.small]\nabout = 'It is small.'\n"
             "require = 'block_count < 9'\nfix = 'prune it'\n");
  const Ran own = here.run({"rules", "small", "--contracts", "own"});
  EXPECT_TRUE(own.says("It is small. (mine)") && own.says("prune it")) << own.text;
}

TEST(Rules, AreTestedByTheirExamples) {
  const Workplace here;
  const auto test = [&](const std::string& examples) {
    here.write("own/mine.toml",
               "format = 1\nname = 'mine'\n[rules.small]\nrequire = 'block_count < 9'\n"
               "message = '{block_count} layers'\nhelp = 'Prune it.'\n" +
                   examples);
    return here.run({"contracts", "--test", "own"});
  };
  const Ran untested = test("");
  EXPECT_TRUE(untested.exit == 0 && untested.says("own/mine.toml:3:1: note[small]"))
      << untested.text;
  const Ran failed = test("fails = { block_count = 9 }\npasses = { block_count = 10 }");
  EXPECT_TRUE(failed.exit == 1 && failed.says("own/mine.toml:8:10: error[small]")) << failed.text;
  const Ran mistyped = test("fails = { block_cuont = 9 }\npasses = {}");
  EXPECT_TRUE(mistyped.exit == 2 && mistyped.says("own/mine.toml:7:25: ")) << mistyped.text;
  EXPECT_EQ(test("fails = { block_count = 12 }\npasses = { block_count = 8 }").exit, 0);
  const Ran shown = here.run({"rules", "small", "--contracts", "own"});
  EXPECT_TRUE(shown.says("12 layers") && shown.says("Prune it.")) << shown.text;
}

}  // namespace
}  // namespace kvcontract
