// `kvcontract contracts --test`
#include <fmt/core.h>

#include "cli/command.h"
#include "core/lists.h"
#include "core/text.h"
#include "language/rule_examples.h"
#include "reports/json_writer.h"
#include "reports/terminal.h"

namespace kvcontract {
namespace {

// A line of the report, about one rule.
struct RuleRemark {
  std::string rule;
  Origin origin;
  std::string message;
};

struct Tally {
  std::int64_t tested_rules = 0;
  std::vector<RuleRemark> failures;
  std::vector<RuleRemark> untested;
};

Tally test_rules(const Library& library, bool built_in) {
  Tally tally;
  std::vector<std::string> untested;  // a rule is named once, however many versions change it
  for (const WrittenRule& rule :
       written_rules(library, built_in ? library.files() : library.users_files())) {
    if (has_examples(rule)) {
      ++tally.tested_rules;
      const ExampleResult result = run_examples(library, rule);
      const std::string where = result.release.empty() ? "" : "in release " + result.release + ", ";
      for (const ExampleFailure& failure : result.failures)
        tally.failures.push_back({rule.id, failure.origin, where + failure.cause});
      continue;
    }
    const std::string name = rule.contract_name + ' ' + rule.id;
    if (contains(untested, name) || !lacks_examples(library, rule)) continue;
    untested.push_back(name);
    tally.untested.push_back({rule.id, rule.table.origin_or(), "it has no `fails` and `passes`"});
  }
  return tally;
}

Value remarks_value(const std::vector<RuleRemark>& remarks) {
  Value::List list;
  for (const auto& [rule, origin, message] : remarks) {
    list.emplace_back(Value::Map{{"rule", rule},
                                 {"file", origin.file},
                                 {"line", origin.span->line},
                                 {"column", origin.span->column()},
                                 {"message", message}});
  }
  return list;
}

std::string tally_as_json(const Tally& tally) {
  JsonWriter json;
  json.value(Value::Map{{"schema", json_schema},
                        {"verdict", tally.failures.empty() ? "pass" : "fail"},
                        {"tested", tally.tested_rules},
                        {"failures", remarks_value(tally.failures)},
                        {"untested", remarks_value(tally.untested)}});
  return json.text();
}

std::string tally_as_text(const Tally& tally, bool colour) {
  Terminal out(colour);
  const auto print = [&](const char* severity, const std::vector<RuleRemark>& remarks) {
    for (const auto& [rule, origin, message] : remarks)
      out.line(fmt::format("{}: {}[{}]: {}", origin.place(), severity, rule, message));
  };
  print("note", tally.untested);
  print("error", tally.failures);
  std::string verdict = fmt::format("{}: {} tested", tally.failures.empty() ? "pass" : "fail",
                                    counted(tally.tested_rules, "rule"));
  if (!tally.failures.empty())
    verdict += ", " + counted(std::ssize(tally.failures), "example") + " failed";
  if (!tally.untested.empty())
    verdict += fmt::format(", {} without examples", tally.untested.size());
  out.line(verdict, Style::bold);
  return out.text();
}

}  // namespace

Exit run_contract_tests(const Arguments& arguments, const Console& console) {
  std::vector<std::string> folders = arguments.contract_folders;
  if (!arguments.name.empty()) add_once(folders, arguments.name);
  const Library library(folders);
  if (folders.empty()) library.check_built_in();
  const Tally tally = test_rules(library, folders.empty());
  console.out << (arguments.format == "json" ? tally_as_json(tally)
                                             : tally_as_text(tally, console.colour));
  return tally.failures.empty() ? Exit::holds : Exit::violated;
}

}  // namespace kvcontract
