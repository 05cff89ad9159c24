#include "contracts/library.h"

#include <gtest/gtest.h>

#include "contracts/scope.h"
#include "core/error.h"

namespace kvcontract {
namespace {

std::string mistake_in(const std::string& text) {
  try {
    Library library("my.toml", text);
    Evaluation evaluation;
    if (const Runtime* runtime = library.runtime("my"))
      Scope(evaluation, runtime->contract("")).get("a");
  } catch (const InputError& error) {
    return error.origin().place() + ": " + error.what();
  }
  return "";
}

TEST(Library, EveryBuiltInContractIsSound) {
  Library library;
  for (const std::string& name : library.runtime_names()) {
    const Runtime& runtime = *library.runtime(name);
    EXPECT_EQ(runtime.name(), name);
    EXPECT_FALSE(runtime.verified().empty()) << name;
    for (const std::string& release : runtime.releases()) {
      for (const Rule& rule : runtime.contract(release).rules)
        EXPECT_FALSE(rule.advice.about.empty()) << rule.id;
    }
  }
  for (const Dialect& dialect : library.dialects()) {
    for (const std::string& name : library.family_names(dialect.name)) {
      EXPECT_NE(library.family(dialect.name, name), nullptr) << name;
    }
  }
}

TEST(Library, MistakesHaveALineAndColumn) {
  const std::string head = "format = 1\nname = 'my'\n";
  EXPECT_EQ(mistake_in(head + "define.a = '2 * block_sise'"),
            "my.toml:3:17: nothing defines `block_sise`; did you mean `block_size`?");
  EXPECT_EQ(mistake_in(head + "tensors.cache = 'block slt'"),
            "my.toml:3:24: there is no axis `slt`; did you mean `slot`?");
  EXPECT_EQ(mistake_in(head + "rules.r.requires = '1'"),
            "my.toml:3:20: `requires` means nothing here; did you mean `require`?");
  EXPECT_EQ(mistake_in(head + "define = {a = 'b', b = 'a'}"),
            "my.toml:3:16: `a` is defined in terms of itself: a -> b -> a");
  EXPECT_EQ(mistake_in("format = 2"),
            "my.toml:1:10: this is format 2, and this kvcontract reads format 1");
  EXPECT_EQ(
      mistake_in("format = 1\n[transformers.x]\nextends = 'x2'\n[transformers.x2]\nextends = 'x'"),
      "my.toml:3:11: these families extend each other in a circle");
  EXPECT_EQ(mistake_in("format = 1\n[transformers.x]\nblock_count = 'n_layer_count'"),
            "my.toml:3:16: nothing defines `n_layer_count`; a key of the file is written "
            "`.n_layer_count`");
}

TEST(Library, VersionsReplaceAndRemoveById) {
  Library library("my.toml", R"(format = 1
name = "my"
releases = ["0.9", "0.10", "0.10.post2"]
rules.first.require = "true"
rules.second.require = "true"
[[versions]]
since = "0.10"
rules.first = false
rules.second.severity = "warning"
)");
  const Runtime& runtime = *library.runtime("my");
  EXPECT_EQ(runtime.release_for("0.9.7", {}), "0.9");
  EXPECT_EQ(runtime.release_for("v0.10.0", {}), "0.10");
  EXPECT_THROW(runtime.release_for("0.8", {}), InputError);
  EXPECT_EQ(runtime.contract("0.9").rules.size(), 2U);
  ASSERT_EQ(runtime.contract("0.10").rules.size(), 1U);
  EXPECT_EQ(runtime.contract("0.10").rules[0].advice.severity, Severity::warning);
}

TEST(Library, AUsersFileAmendsABuiltInOne) {
  Library library(
      "my.toml", "format = 1\nname = 'shortfin'\nextends = 'shortfin'\nrules.own.require = 'true'");
  const Runtime& runtime = *library.runtime("shortfin");
  EXPECT_EQ(runtime.contract("3.9").rules.back().id, "own");
  EXPECT_NE(runtime.contract("3.0").find_tensor("cache"), nullptr);
}

}  // namespace
}  // namespace kvcontract
