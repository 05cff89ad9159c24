#include "check/check.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "check/compare.h"
#include "check/findings.h"
#include "check/unknown_values.h"
#include "core/lists.h"
#include "core/quantity.h"
#include "resolve/expectations.h"
#include "resolve/gather.h"
#include "resolve/memory.h"

namespace kvcontract {
namespace {

void list_compared(const Comparisons& comparisons, Report& report) {
  std::set<std::pair<std::string_view, std::string_view>> seen;
  for (const Comparison& comparison : comparisons.all) {
    if (seen.emplace(comparison.what.rule, comparison.what.subject).second)
      report.compared.push_back(comparison.what);
  }
  report.unchecked.insert(report.unchecked.end(), comparisons.unchecked.begin(),
                          comparisons.unchecked.end());
}

// A setting must not change a verdict unseen.
void note_settings(const Deployment& deployment, Report& report) {
  if (deployment.settings.map().empty()) return;
  Binding binding(deployment, {}, Value::Map());
  for (const auto& [name, value] : deployment.settings.map()) {
    if (value.origin() == nullptr) continue;  // worked out from a log, and set by no flag
    std::vector<Statement> stated;
    try {
      binding.runtime.in_case(
          {}, [&, &quantity = name] { stated = binding.runtime.statements(quantity); });
    } catch (const InputError&) {
      continue;  // the setting stands in for a key that cannot be read
    }
    if (stated.empty() || !stated[0].value.has_content() || stated[0].value == value) continue;
    report.findings.push_back(
        {.rule = "overridden",
         .severity = Severity::note,
         .message = fmt::format("{} overrides the {} that {} gives", value.origin()->flag,
                                stated[0].value.plain(), stated[0].source),
         .labels = {{*stated[0].value.origin(), ""}}});
  }
}

void describe_needs(const Deployment& deployment, const std::vector<Patch>& repairs,
                    Binding& as_stated, Report& report) {
  // The shapes that are shown are those that the deployment needs, and not those of its mistakes.
  std::optional<Binding> repaired;
  if (!repairs.empty()) compare_all(repaired.emplace(deployment, repairs));
  RuntimeScope& runtime = repaired ? repaired->runtime : as_stated.runtime;
  if (deployment.models.empty()) report.model = stated_model(runtime);
  if (!deployment.models.empty() && !report.model) return;
  report.memory = cache_memory(runtime);
  if (runtime.get("cache_layers") == Value(Value::List())) return;

  if (deployment.has_runtime) report.tensors = expected_tensors(runtime);
  if (deployment.plots_memory && report.memory && report.model)
    report.memory->by_context = memory_by_context(runtime, *report.model, *report.memory);
  runtime.in_case({}, [&] {
    for (const std::string& name : deployment.runtime->quantity_names()) {
      const Value value = is_model_quantity(name) ? Value() : runtime.get(name);
      if (value.has_content() && (deployment.has_runtime || value.origin()->rule.empty())) {
        report.settings[name] = value;
      }
    }
  });
}

void fill(const Deployment& deployment, Report& report) {
  Binding binding(deployment);
  if (!binding.models.empty() && !binding.models[0].missing())
    report.model = binding.models[0].model();
  const Comparisons comparisons = compare_all(binding);
  list_compared(comparisons, report);
  Explanation explanation = explain_mismatches(deployment, comparisons);
  std::move(explanation.findings.begin(), explanation.findings.end(),
            std::back_inserter(report.findings));
  note_settings(deployment, report);
  if (deployment.has_runtime && report.count(Unchecked::Kind::blocking) == 0)
    list_unknown_values(binding.runtime, report);
  describe_needs(deployment, explanation.runtime_repairs, binding, report);
}

// What a model breaks by itself is violated, even if its runtime's files cannot be compared.
void add_errors_of_model(Deployment deployment, Report& report) {
  deployment.has_runtime = false;
  deployment.opening = {};
  for (Finding& finding : check(deployment).findings) {
    if (finding.severity == Severity::error) report.findings.push_back(std::move(finding));
  }
}

// Only a runtime has limits on these. The others size the memory that a report shows.
void refuse_unchecked_settings(const Deployment& deployment, Report& report) {
  constexpr std::string_view sizing[] = {"batch_size", "cache_dtype", "seq_len"};
  for (const auto& [name, value] : deployment.settings.map()) {
    const bool is_unsharded = name.ends_with("_parallel") && value == 1;
    if (deployment.has_runtime || is_model_quantity(name) || contains(sizing, name) || is_unsharded)
      continue;
    report.unchecked.push_back(unmodelled(
        name, fmt::format("only a runtime has limits on {}; name one with --runtime", name),
        value.origin_or()));
  }
}

}  // namespace

Report check(const Deployment& deployment) {
  Report report = findings_of(deployment);
  const auto is_doubt = [](const Finding& each) { return each.severity == Severity::unchecked; };
  for (const Finding& doubt : report.findings) {
    if (!is_doubt(doubt)) continue;
    report.unchecked.push_back(
        unmodelled(doubt.rule, doubt.message + (doubt.fix.empty() ? "" : "; " + doubt.fix)));
    if (!doubt.labels.empty()) report.unchecked.back().origin = doubt.labels[0].origin;
  }
  std::erase_if(report.findings, is_doubt);
  return report;
}

Report findings_of(const Deployment& deployment) {
  Report report = deployment.opening;
  try {
    fill(deployment, report);
  } catch (const InputError& error) {
    report.unchecked.push_back(blocked_by(error));
    if (deployment.has_runtime && report.count(Severity::error) == 0)
      add_errors_of_model(deployment, report);
  }
  if (report.compared.empty() &&
      report.count(Unchecked::Kind::blocking) + report.count(Severity::error) == 0) {
    report.unchecked.push_back({Unchecked::Kind::blocking, "the paths",
                                "they hold no model, and no runtime's config or module"});
  }
  sort_by_severity(report.findings);
  return report;
}

std::vector<Report> check(const Library& library, const Request& request) {
  std::vector<Report> reports;
  try {
    for (const Deployment& deployment : gather(library, request))
      refuse_unchecked_settings(deployment, reports.emplace_back(check(deployment)));
  } catch (const InputError& error) {
    return {Report{.unchecked = {blocked_by(error)}}};
  }
  return reports;
}

}  // namespace kvcontract
