#include "language/rule_examples.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "core/error.h"
#include "core/lists.h"
#include "core/text.h"
#include "language/example_scope.h"
#include "language/judgement.h"
#include "readers/table.h"

namespace kvcontract {
namespace {

// A rule with all that it inherits, in the release or family where its examples run.
struct PlacedRule {
  const Contract* contract = nullptr;
  const Rule* rule = nullptr;
};

using Result = Judgement::Result;

const Rule* find_rule(const Contract& contract, const std::string& id) {
  const auto found = std::ranges::find(contract.rules, id, &Rule::id);
  return found == contract.rules.end() ? nullptr : &*found;
}

std::vector<std::string> newest_first(const Runtime& runtime) {
  const std::vector<std::string> releases = runtime.release_names();
  return {releases.rbegin(), releases.rend()};
}

PlacedRule place(const Library& library, const WrittenRule& written) {
  const Value& fails = written.table["fails"];
  const char* choice = written.runtime != nullptr ? "release" : "family";
  const Value& chosen = fails[choice];
  if (const Value& other = written.table["passes"][choice]; other.is_known() && other != chosen)
    refuse_at(other, fmt::format("both examples run in one {}, which `fails` names", choice));

  // A base family may define no sizes, so the ordinary family comes first if it has the rule.
  std::vector<std::string> names =
      written.runtime != nullptr
          ? newest_first(*written.runtime)
          : std::vector{written.dialect->example["family"].plain(), written.contract_name};
  if (chosen.is_known()) {
    if (written.runtime != nullptr) Table(fails).choice(choice, written.runtime->releases());
    names = {chosen.plain()};
  }
  for (const std::string& name : names) {
    const Contract* contract = written.runtime != nullptr
                                   ? &written.runtime->contract(name)
                                   : library.family(written.dialect->name, name);
    const Rule* rule = contract != nullptr ? find_rule(*contract, written.id) : nullptr;
    if (rule != nullptr && rule->fails.origin() == fails.origin()) return {contract, rule};
  }
  if (chosen.is_known())
    refuse_at(chosen, fmt::format("`{}` does not have this rule as it is here", chosen.plain()));
  refuse_at(fails, fmt::format("no {} has this rule as it is here", choice));
}

std::unique_ptr<ExampleScope> scope_of(const Library& library, const WrittenRule& written,
                                       const Contract& contract, const Value& example) {
  if (written.runtime != nullptr) return std::make_unique<ExampleScope>(library, contract, example);
  return std::make_unique<ExampleScope>(*written.dialect, contract, example);
}

struct Trial {
  Result outcome = Result::idle;
  std::string message;
  std::vector<std::string> unknown_quantities;
};

Trial try_rule(Scope& scope, const Rule& rule) {
  Trial trial;
  scope.for_each_case([&] {
    const auto [outcome, remaining, trace] = judge(scope, rule);
    for (const auto& [name, value] : trace.quantities) {
      if (value.is(Value::Type::unknown)) add_once(trial.unknown_quantities, name);
    }
    if (outcome == Result::broken && trial.outcome != Result::broken) {
      trial.message = scope.render(rule.advice.message);
      // A finding renders these too, so a mistake in one should show here.
      scope.render(rule.advice.fix);
      scope.render(rule.advice.asserted);
    }
    trial.outcome = std::min(trial.outcome, outcome);
  });
  return trial;
}

std::string describe(const Trial& trial) {
  switch (trial.outcome) {
    case Result::broken:
      return "breaks the rule" + (trial.message.empty() ? "" : ": " + trial.message);
    case Result::undecided:
      return "leaves the rule unknown" +
             (trial.unknown_quantities.empty()
                  ? ""
                  : ", as nothing states " + listed(trial.unknown_quantities));
    case Result::holds:
      return "keeps the rule";
    default:
      return "does not meet the rule's `when`";
  }
}

// With `require = false`, all that can be asked of a passing example is that `when` spares it.
bool can_hold(const Rule& rule) {
  const Expression& requirement = rule.alternatives[0].second;
  return rule.alternatives.size() > 1 || requirement.kind != Expression::Kind::literal ||
         truth_of(requirement.value) != false;
}

}  // namespace

bool lacks_examples(const Library& library, const WrittenRule& written) {
  if (written.table["fails"].is_known()) return false;
  const auto lacks = [&](const Contract* contract) {
    const Rule* rule = contract != nullptr ? find_rule(*contract, written.id) : nullptr;
    return rule != nullptr && !rule->fails.is_known();
  };
  if (written.runtime == nullptr)
    return lacks(library.family(written.dialect->name, written.contract_name));
  return std::ranges::any_of(newest_first(*written.runtime), [&](const std::string& release) {
    return lacks(&written.runtime->contract(release));
  });
}

void check_example_names(const Library& library, const WrittenRule& written) {
  const auto [contract, rule] = place(library, written);
  scope_of(library, written, *contract, rule->fails);
  scope_of(library, written, *contract, merged(rule->fails, rule->passes));
}

ExampleResult run_examples(const Library& library, const WrittenRule& written) {
  const PlacedRule placed = place(library, written);
  const Rule& rule = *placed.rule;
  ExampleResult result{.release = placed.contract->release};
  const auto run = [&](const char* key, const Value& example, Result wanted) {
    const auto values = scope_of(library, written, *placed.contract, example);
    const Origin origin = written.table[key].origin_or(rule.fails.origin_or());
    try {
      const Trial trial = try_rule(values->scope(), rule);
      if (trial.outcome != wanted)
        result.failures.push_back({origin, fmt::format("`{}` {}", key, describe(trial))});
      return trial.message;
    } catch (const InputError& error) {
      result.failures.push_back({origin, fmt::format("`{}` cannot be evaluated: {}: {}", key,
                                                     error.origin().place(), error.what())});
      return std::string();
    }
  };
  result.message = run("fails", rule.fails, Result::broken);
  run("passes", merged(rule.fails, rule.passes), can_hold(rule) ? Result::holds : Result::idle);
  return result;
}

}  // namespace kvcontract
