#include "check/settings_used.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/dtype.h"
#include "core/lists.h"
#include "core/quantity.h"
#include "core/text.h"

namespace kvcontract {
namespace {

bool is_blamed(const std::string& quantity, const Report& report) {
  return std::ranges::any_of(report.findings, [&](const Finding& finding) {
    return !finding.causes.empty() && contains(finding.causes[0].constraint, quantity);
  });
}

bool is_described(RuntimeScope& runtime, const std::string& name, const std::string& word) {
  const DeclaredQuantity& declared = runtime.contract().quantities.at(name);
  const auto is_word = [&](const Value& value) {
    return canonical_dtype(value.plain()) == canonical_dtype(word);
  };
  if (std::ranges::any_of(declared.values, is_word)) return true;
  // The cache's size can be told in any dtype, and rules say which of them a runtime lacks.
  if (find_quantity(name) != nullptr && find_dtype(word) != nullptr) return true;
  bool described = false;
  if (declared.also_described)
    runtime.in_case({}, [&] { described = runtime.holds(declared.also_described) == true; });
  return described;
}

}  // namespace

void note_overrides(const Resolved& resolved, Report& report) {
  const Resolved without(resolved.deployment(), {});
  for (const auto& [name, value] : resolved.overlay().settings.map()) {
    if (!value.origin_or().is_setting) continue;  // it is from a log
    try {
      const std::vector<Statement> stated = without.statements(name);
      if (stated.empty() || !stated[0].value.has_content() || stated[0].value == value) continue;
      report.findings.push_back(
          {.rule = "overridden",
           .severity = Severity::note,
           .message = fmt::format("{} overrides the {} that {} gives", value.origin()->flag,
                                  stated[0].value.plain(), stated[0].source),
           .labels = {{*stated[0].value.origin(), ""}}});
    } catch (const InputError&) {
      continue;  // the setting stands in for a key that cannot be read
    }
  }
}

void list_unchecked_settings(const Deployment& deployment, Report& report) {
  constexpr std::string_view sizes_of_memory[] = {"batch_size", "cache_dtype", "seq_len"};
  for (const auto& [name, value] : deployment.overlay.settings.map()) {
    const bool is_unsharded = name.ends_with("_parallel") && value == 1;
    if (deployment.has_runtime || is_model_quantity(name) || contains(sizes_of_memory, name) ||
        is_unsharded)
      continue;
    report.unchecked.push_back(unmodelled(
        name, fmt::format("only a runtime has limits on {}; name one with --runtime", name),
        value.origin_or()));
  }
}

void list_unknown_values(const Resolved& resolved, Report& report) {
  RuntimeScope& runtime = resolved.runtime();
  const Contract& contract = runtime.contract();
  for (const std::string& name : contract.quantity_names()) {
    const Value::List& declared = contract.declared_values(name);
    if (declared.empty() || is_blamed(name, report)) continue;
    const std::vector<Statement> stated = resolved.statements(name);
    if (stated.empty() || !stated[0].value.is(Value::Type::text)) continue;
    const std::string& word = stated[0].value.text();
    if (is_described(runtime, name, word)) continue;
    std::vector<std::string> known;
    for (const Value& value : declared) known.push_back(value.plain());
    report.unchecked.push_back(unmodelled(
        name, fmt::format("the contract does not describe `{}`{}", word, did_you_mean(word, known)),
        stated[0].value.origin_or()));
  }
}

}  // namespace kvcontract
