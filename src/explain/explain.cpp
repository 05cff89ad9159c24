#include "explain/explain.h"

#include <fmt/core.h>

#include <algorithm>

#include "check/check.h"
#include "core/quantity.h"
#include "explain/error_finding.h"
#include "resolve/gather.h"

namespace kvcontract {
namespace {

// A log prints what a model's file states, and leaves out what follows from that. These are only
// guesses, so any other input outranks them.
Value::Map with_usual_defaults(Value::Map facts, const Resolved& resolved) {
  const Value stated(facts);
  const Value& heads = stated["attention_head_count"];
  if (!heads.is_known()) return facts;
  const auto guess = [&](const char* name, const Value& value) {
    if (std::ranges::none_of(resolved.statements(name), &Value::has_content, &Statement::value))
      facts.emplace(name, value);
  };
  guess("attention_head_count_kv", heads);
  if (stated["embedding_length"].is_known())
    guess("key_length", stated["embedding_length"].integer() / heads.integer());
  return facts;
}

LayerSizes layer_sizes(const Resolved& resolved) {
  LayerSizes layers = resolved.quantities_by_layer();
  // A runtime's default is not what the user ran with.
  for (Value::Map& layer : layers) {
    std::erase_if(layer, [](const auto& entry) {
      return !is_model_quantity(entry.first) && !entry.second.is_users();
    });
  }
  const auto attends = [](const Value::Map& layer) {
    return layer.contains("attention_head_count");
  };
  return std::any_of(layers.begin(), layers.end(), attends) ? layers : LayerSizes();
}

// Says why the model could not be read. The log's errors are still recognised, so it does not
// block.
void keep_why_no_model(const Report& opening, const Report& checked, Report& report) {
  for (std::size_t index = opening.unchecked.size(); index < checked.unchecked.size(); ++index) {
    report.unchecked.push_back(checked.unchecked[index]);
    report.unchecked.back().kind = Unchecked::Kind::open;
  }
}

bool have_one_cause(const Finding& first, const Finding& second) {
  if (first.causes.empty() || second.causes.empty()) return false;
  const Cause& a = first.causes[0];
  const Cause& b = second.causes[0];
  return a.used == b.used && a.instead_of == b.instead_of && a.factor == b.factor &&
         std::ranges::is_permutation(a.constraint, b.constraint);
}

void add_finding(const LoggedError& error, Finding finding, Report& report) {
  if (error.repeats > 0) finding.labels[0].text = "and again further on";
  for (Finding& earlier : report.findings) {
    if (!have_one_cause(earlier, finding)) continue;
    const std::string note = fmt::format("the same explains line {}", error.origin.span->line);
    if (earlier.labels[0].origin.span->line != error.origin.span->line)
      earlier.notes.push_back(note);
    return;
  }
  report.findings.push_back(finding);
}

void add_findings(const std::vector<LoggedError>& errors, const RuntimeErrors& runtimes,
                  const Value::Map& facts, ModelSizes& model, Report& report) {
  std::optional<Finding> unexplained_guess;
  for (const LoggedError& error : errors) {
    const std::optional<RuntimeError> known = runtimes.explain(error, facts);
    if (known && known->confirmed_by) {
      report.runtime_name = known->confirmed_by->runtime_name;
      report.runtime_version = known->confirmed_by->runtime_version;
    }
    if (error.message == nullptr || (known && known->confirmed_by)) {
      if (known) add_finding(error, known->finding, report);
      continue;
    }
    const Finding diagnosed = diagnose_error(error, model);
    // A runtime's own words say more than a mere guess at its numbers does.
    const bool is_weak =
        diagnosed.causes.empty() ||
        (error.message->is_guess && diagnosed.causes[0].confidence == Confidence::possible);
    if (known && is_weak) {
      add_finding(error, known->finding, report);
    } else if (!diagnosed.causes.empty() || !error.message->is_guess) {
      add_finding(error, diagnosed, report);
    } else if (!unexplained_guess && !error.message->needs_cause) {
      unexplained_guess = diagnosed;
    }
  }
  // An unknown wording counts only if its numbers mean something, or nothing better was found.
  if (report.findings.empty() && unexplained_guess) report.findings.push_back(*unexplained_guess);
}

Deployment first_of(std::vector<Deployment> deployments) {
  Deployment& deployment = deployments[0];
  if (deployments.size() > 1) {
    deployment.opening.unchecked.push_back(
        {Unchecked::Kind::open, "the other models",
         fmt::format("only {} was used; name the one that was run", deployment.opening.name)});
  }
  return std::move(deployment);
}

}  // namespace

LogExplainer::LogExplainer(const Library& library, const Request& request)
    : deployment_(first_of(gather(library, request))),
      runtimes_(library, request, deployment_),
      scanner_(runtimes_.patterns()) {}

Report LogExplainer::explain(std::istream& log, const std::string& log_name) const {
  const LogScan scan = scanner_.scan(log, log_name);
  const Resolved given(deployment_);
  const Value::Map facts = with_usual_defaults(scan.facts, given);
  const Resolved resolved = with_logged(given, facts);

  const Report checked = check(resolved);
  Report report{.purpose = Report::Purpose::explanation,
                .runtime_name = checked.runtime_name,
                .runtime_version = checked.runtime_version,
                .model = checked.model,
                .unchecked = deployment_.opening.unchecked};
  // What would stop a verdict does not stop an explanation.
  for (Unchecked& item : report.unchecked) {
    if (item.is_unmodelled) item.kind = Unchecked::Kind::open;
  }
  for (const Finding& finding : deployment_.opening.findings) {
    if (finding.severity == Severity::error)
      report.unchecked.push_back({Unchecked::Kind::open, finding.rule, finding.message});
  }
  if (!deployment_.models.empty() && !checked.model)
    keep_why_no_model(deployment_.opening, checked, report);

  ModelSizes model(layer_sizes(resolved), scan.facts);
  add_findings(scan.errors, runtimes_, facts, model, report);
  if (report.findings.empty()) {
    report.unchecked.push_back(blocked_by(
        InputError({.file = log_name}, "this log holds no shape error that we recognise")));
  } else {
    report.compared.push_back({"shape-error", log_name});
  }
  return report;
}

}  // namespace kvcontract
