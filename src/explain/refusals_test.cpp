#include "explain/refusals.h"

#include <gtest/gtest.h>
#include <re2/re2.h>

#include <set>
#include <sstream>

#include "core/lists.h"
#include "core/quantity.h"
#include "explain/log_scan.h"
#include "explain/refusal_finding.h"
#include "explain/runtime_errors.h"
#include "language/rulebook.h"

namespace kvcontract {
namespace {

void add_free_names(const Expression& expression, std::set<std::string>& names) {
  if (expression.kind == Expression::Kind::name) names.emplace(expression.name);
  for (const Expression& operand : expression.operands) add_free_names(operand, names);
  if (expression.kind == Expression::Kind::comprehension) names.erase(std::string(expression.name));
}

TEST(Refusals, NameOnlyWhatExists) {
  const Library library;
  const Refusals& known = known_refusals();
  const std::vector<std::string> rules = rule_ids(library);
  for (std::size_t index = 0; index < known.all.size(); ++index) {
    const Refusal& refusal = known.all[index];
    for (const std::string& rule : refusal.rules) EXPECT_TRUE(contains(rules, rule)) << rule;
    for (const std::string& name : refusal.runtimes) EXPECT_NE(library.runtime(name), nullptr);
    EXPECT_TRUE(RE2(refusal.after).ok()) << refusal.id;

    std::set<std::string> names;
    add_free_names(refusal.when, names);
    for (const Template& text : {*refusal.message, *refusal.note, *refusal.fix}) {
      for (const Expression& part : text) add_free_names(part, names);
    }
    for (const char* name : {"runtime", "release", "arguments", "token_bytes", "config"})
      names.erase(name);
    for (const StartPattern& start : log_catalogue().starts) names.erase(start.name);
    for (const RefusalWording& wording : known.wordings) {
      for (const std::string& name : wording.captured) {
        if (wording.refusal == index) names.erase(name);
      }
    }
    for (const std::string& name : names) {
      EXPECT_TRUE(find_quantity(name) != nullptr || known.contract.definitions.contains(name))
          << refusal.id << " reads " << name;
    }
  }
}

TEST(Refusals, AreFoundInEachWordingAndSayAllThatTheyMeanTo) {
  const Refusals& known = known_refusals();
  std::vector<Wording> all;
  for (const RefusalWording& each : known.wordings) all.push_back(each.wording);
  const LogScanner scanner(all);
  for (std::size_t index = 0; index < known.wordings.size(); ++index) {
    const RefusalWording& wording = known.wordings[index];
    std::string text = wording.text;
    RE2::GlobalReplace(&text, R"(\{\.\.\.\})", ", ");
    RE2::GlobalReplace(&text, R"(\{[^}]*\})", "24");
    std::istringstream log("ValueError: " + text);
    const LogScan scan = scanner.scan(log, "log");
    ASSERT_EQ(scan.errors.size(), 1U) << text;
    const auto& hits = scan.errors[0].assertions;
    const auto hit = std::ranges::find(hits, index, &LoggedError::Assertion::pattern);
    ASSERT_NE(hit, hits.end()) << text;
    EXPECT_EQ(hit->captures, std::vector<std::string>(wording.captured.size(), "24")) << text;

    Value::Map values;
    for (const std::string& name : wording.captured) values[name] = 24;
    const Refusal& refusal = known.all[wording.refusal];
    const std::optional<Finding> finding = refusal_finding(refusal, values);
    if (refusal.when->kind == Expression::Kind::literal) {
      ASSERT_TRUE(finding) << text;
    }
    if (!finding) continue;
    const std::string said = finding->message + finding->fix.text;
    EXPECT_FALSE(RE2::PartialMatch(said, R"(\b(unknown|absent|null)\b)")) << text << ": " << said;
  }
}

}  // namespace
}  // namespace kvcontract
