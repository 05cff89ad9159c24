#include "check/generations.h"

#include <fmt/core.h>

#include <algorithm>

#include "check/compare.h"
#include "core/text.h"

namespace kvcontract {
namespace {

struct Outcome {
  Value generation;
  Severity gravest = Severity::note;
  Finding finding;  // of the first rule that is so grave
};

// Those that may stop a pass, and read the device.
std::vector<const Rule*> rules_of_device(RuntimeScope& runtime) {
  std::vector<const Rule*> rules;
  for (const Rule& rule : runtime.contract().rules) {
    if (rule.advice.severity > Severity::unchecked) continue;
    bool reads_device = false;
    runtime.for_each_case([&] {
      const Evaluation::Tracer trace(runtime.evaluation());
      if (runtime.holds(rule.when) != false) {
        for (const auto& [name, requirement] : rule.alternatives) runtime.evaluate(requirement);
      }
      reads_device = reads_device || trace.reads_device;
    });
    if (reads_device) rules.push_back(&rule);
  }
  return rules;
}

Outcome outcome_on(RuntimeScope& runtime, const Value& generation,
                   const std::vector<const Rule*>& rules) {
  Outcome outcome{generation};
  const Scope::Supposing supposing(runtime, "generation", generation);
  for (const Rule* rule : rules) {
    if (rule->advice.severity < outcome.gravest && !rule_stands(runtime, *rule))
      outcome = {generation, rule->advice.severity, violation_of(runtime, *rule)};
  }
  return outcome;
}

std::optional<Finding> note_on(const std::vector<Outcome>& outcomes) {
  std::vector<std::string> refusing;
  std::vector<std::string> doubtful;
  std::set<std::string> shown_rules;
  Finding note{.rule = "gpu-generations", .severity = Severity::note};
  for (const Outcome& outcome : outcomes) {
    if (outcome.gravest == Severity::note) continue;
    (outcome.gravest == Severity::error ? refusing : doubtful)
        .push_back(outcome.generation.plain());
    if (shown_rules.insert(outcome.finding.rule).second)
      note.notes.push_back(
          fmt::format("{}: {}", outcome.generation.plain(), outcome.finding.message));
  }
  std::vector<std::string> claims;
  if (!refusing.empty()) claims.push_back("does not start on " + listed(refusing, "or", 16));
  if (!doubtful.empty()) claims.push_back("may not start on " + listed(doubtful, "or", 16));
  if (claims.empty()) return std::nullopt;
  note.message = "this " + join(claims, ", and ");
  note.fix.text = "name your GPU with --gpu";
  return note;
}

}  // namespace

GenerationSurvey survey_generations(const Resolved& resolved) {
  const bool has_sizes = !resolved.has_model_file() || resolved.model();
  if (!resolved.deployment().has_runtime || !has_sizes || resolved.value_of("gpu").has_content())
    return {resolved};
  const Value generations = resolved.value_of("generations");
  if (!generations.is(Value::Type::list) || generations.list().size() < 2) return {resolved};

  const std::vector<const Rule*> rules = rules_of_device(resolved.runtime());
  std::vector<Outcome> outcomes;
  for (const Value& generation : generations.list())
    outcomes.push_back(outcome_on(resolved.runtime(), generation, rules));
  const auto best = std::ranges::max_element(outcomes, {}, &Outcome::gravest);
  return {best == outcomes.begin() ? resolved
                                   : resolved.with({.assumed = {{"generation", best->generation}}}),
          best->gravest == Severity::note ? note_on(outcomes) : std::nullopt};
}

}  // namespace kvcontract
