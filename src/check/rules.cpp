#include <fmt/core.h>

#include <algorithm>

#include "check/compare.h"
#include "core/lists.h"
#include "core/quantity.h"
#include "core/text.h"
#include "language/functions.h"
#include "language/judgement.h"

namespace kvcontract {
namespace {

void add_label(const Value& value, std::string text, Finding& finding) {
  if (value.is_users() && finding.labels.size() < 6)
    finding.add_label({*value.origin(), std::move(text)});
}

// Points at the values that the message shows, which may lie within lists.
void label_shown(Scope& scope, const Expression& shown, Finding& finding) {
  const Value value = scope.evaluate(shown);
  if (!value.is(Value::Type::list)) add_label(value, "", finding);
  if (shown.function == nullptr || shown.function->name != "listed") return;
  const Value items = scope.evaluate(shown.operands[0]);
  for (const Value& item : items.is(Value::Type::list) ? items.list() : Value::List())
    add_label(item, "", finding);
}

Mismatch violation(Scope& scope, const Rule& rule, const Trace& trace) {
  const Expression& requirement = rule.alternatives[0].second;
  const bool is_choice = !rule.alternatives[0].first.empty();
  Finding finding = advised(scope, rule.id, rule.advice,
                            is_choice ? "none of the alternatives fits"
                                      : fmt::format("`{}` does not hold", requirement.text()));

  // What the deployment chose is easier to change than the model, so it is shown first.
  auto quantities = trace.quantities.list();
  std::erase_if(quantities, [](const auto& item) { return !item.second.has_content(); });
  std::stable_partition(quantities.begin(), quantities.end(),
                        [](const auto& item) { return !is_model_quantity(item.first); });
  Cause cause{.confidence = Confidence::certain, .constraint = rule.blames};
  std::vector<std::string> values;
  for (const auto& [name, value] : quantities) {
    if (rule.blames.empty()) cause.constraint.push_back(name);
    if (!contains(cause.constraint, name)) continue;
    const std::string stated = fmt::format("{} is {}", name, value.plain());
    if (value.is_users()) {
      if (!rule.derived) add_label(value, stated, finding);
    } else {
      values.push_back(fmt::format("{} ({})", stated, value.origin()->rule));
    }
  }
  for (const Expression& shown : *rule.advice.message) label_shown(scope, shown, finding);
  for (const Key& key : trace.keys) {
    if (finding.labels.empty()) add_label(key.stated(), "", finding);
  }
  if (!values.empty()) finding.notes.insert(finding.notes.begin(), join(values, "; "));
  for (const auto& [name, needs] : rule.alternatives) {
    if (is_choice) finding.notes.push_back(fmt::format("{} needs `{}`", name, needs->text()));
  }
  if (!cause.constraint.empty()) finding.causes = {cause};
  return {.finding = finding,
          .trace = trace,
          .indices = scope.evaluation().current_case(),
          .rule = &rule};
}

}  // namespace

void compare_rule(Scope& scope, const Rule& rule, Comparison comparison, Comparisons& out) {
  using Result = Judgement::Result;
  bool decided = false;
  std::vector<std::int64_t> broken_layers;
  std::vector<std::string> remaining;
  scope.for_each_case([&] {
    const Judgement judgement = judge(scope, rule);
    if (judgement.result == Result::undecided) out.leave_open(rule.id, judgement.trace);
    if (judgement.result == Result::holds) {
      const std::string names = listed(judgement.remaining, "or", 32);
      if (!names.empty() && !contains(remaining, names)) remaining.push_back(names);
    }
    decided = decided || judgement.result == Result::holds || judgement.result == Result::broken;
    if (judgement.result != Result::broken) return;
    if (!comparison.mismatch) comparison.mismatch = violation(scope, rule, judgement.trace);
    const Value* layer = scope.evaluation().current_index("layer");
    if (layer != nullptr && layer->is(Value::Type::integer))
      broken_layers.push_back(layer->integer());
  });
  if (!decided) return;
  std::sort(broken_layers.begin(), broken_layers.end());
  broken_layers.erase(std::unique(broken_layers.begin(), broken_layers.end()), broken_layers.end());
  const Value all_layers = scope.range_of("layer");
  if (!broken_layers.empty() && all_layers.is(Value::Type::list) &&
      broken_layers.size() < all_layers.list().size()) {
    comparison.mismatch->finding.notes.push_back("this is in " + numbered("layer", broken_layers));
  }
  if (!comparison.mismatch && !remaining.empty()) {
    comparison.what.subject = join(remaining, "; in other layers ");
    comparison.what.is_choice = true;
  }
  out.all.push_back(std::move(comparison));
}

Finding advised(Scope& scope, const std::string& id, const Advice& advice,
                const std::string& fallback) {
  Finding finding{.rule = id,
                  .severity = advice.severity,
                  .message = advice.message->empty() ? fallback : scope.render(advice.message),
                  .fix = {scope.render(advice.fix)},
                  .is_of_memory = advice.is_of_memory};
  const std::string& runtime = scope.contract().name;
  if (!advice.asserted->empty()) {
    finding.notes.push_back(fmt::format("{} says: {}", runtime, scope.render(advice.asserted)));
  }
  if (!advice.source.empty())
    finding.notes.push_back(fmt::format("in {}, see {}", runtime, advice.source));
  return finding;
}

bool rule_stands(Scope& scope, const Rule& rule) {
  bool stands = true;
  scope.for_each_case(
      [&] { stands = stands && judge(scope, rule).result != Judgement::Result::broken; });
  return stands;
}

std::vector<const Rule*> broken_rules(Scope& scope) {
  std::vector<const Rule*> broken;
  for (const Rule& rule : scope.contract().rules) {
    if (rule.advice.severity == Severity::error && !rule_stands(scope, rule))
      broken.push_back(&rule);
  }
  return broken;
}

Finding violation_of(Scope& scope, const Rule& rule) {
  Comparisons out;
  compare_rule(scope, rule, {}, out);
  return out.all.at(0).mismatch->finding;
}

void compare_rules(Scope& scope, Comparison::Kind kind, const std::string& subject,
                   Comparisons& out) {
  out.all.reserve(out.all.size() + scope.contract().rules.size());
  for (const Rule& rule : scope.contract().rules)
    compare_rule(scope, rule, {kind, {rule.id, subject}}, out);
}

}  // namespace kvcontract
