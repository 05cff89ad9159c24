#include "explain/runtime_errors.h"

#include <fmt/core.h>

#include <algorithm>

#include "check/check.h"
#include "core/quantity.h"
#include "core/text.h"
#include "readers/words.h"
#include "resolve/gather.h"

namespace kvcontract {
namespace {

// "512, 8" is "512x8".
std::string as_shape(std::string sizes) {
  std::erase(sizes, ' ');
  std::replace(sizes.begin(), sizes.end(), ',', 'x');
  return sizes;
}

// Says which number of the message the inputs do not give, in any layer or rank. Empty if none.
std::string number_in_doubt(const Deployment& deployment, const KnownMessage& message,
                            const std::vector<std::string>& captures) {
  Binding binding(deployment);
  for (std::size_t index = 0; index < captures.size(); ++index) {
    const Expression& shown = *message.captured[index];
    const auto logged = parse_integer(captures[index]);
    if (!logged || deployment.runtime->find_tensor(shown.name) != nullptr) continue;
    bool may_fit = false;
    Value given;
    binding.runtime.for_each_case([&] {
      const Value value = binding.runtime.evaluate(shown);
      may_fit = may_fit || (value.is_number() ? value == *logged : !value.is_nothing());
      if (value.is_number()) given = value;
    });
    if (may_fit || !given.is_number()) continue;
    return fmt::format(
        "the log has {} for {}, but the inputs give {}: are they the model and flags that were "
        "run?",
        *logged, shown.text(), given.plain());
  }
  return "";
}

// The rule's quantities are known even where their values are not.
Finding unconfirmed(const KnownMessage& message) {
  Finding finding{
      .rule = message.rule,
      .message = fmt::format("{} refused its settings", message.runtime->name()),
      .notes = {message.advice->about},
      .fix = fmt::format("give the model, --runtime {} and its flags, to be told which values work",
                         message.runtime->name())};
  std::erase(finding.notes, "");
  if (message.definition == nullptr) return finding;
  Cause cause{.confidence = Confidence::possible, .constraint = message.definition->blames};
  Evaluation evaluation;
  const ByName<RuntimeFile> no_files;
  RuntimeScope scope(evaluation, message.runtime->contract(message.releases[0]), no_files,
                     Value::Map(), nullptr);
  scope.in_case({}, [&] {
    const Evaluation::Tracer trace(evaluation);
    for (const auto& [name, requirement] : message.definition->alternatives)
      scope.evaluate(requirement);
    for (const auto& [name, value] : trace.quantities) {
      if (message.definition->blames.empty() && !value.is_nothing())
        cause.constraint.push_back(name);
    }
  });
  if (!cause.constraint.empty()) finding.causes = {cause};
  return finding;
}

}  // namespace

void add_logged(const Value::Map& values, Deployment& deployment) {
  Value::Map settings = deployment.settings.map();
  for (const auto& [name, value] : values) {
    if (is_model_quantity(name) && !deployment.models.empty() &&
        deployment.models[0].file.family_known)
      continue;
    try {
      const Quantity* shared = find_quantity(name);
      settings.emplace(name, shared != nullptr ? shared->accept(value) : value);
    } catch (const InputError&) {
      continue;  // the log only seemed to state it
    }
  }
  deployment.settings = Value(settings).from(deployment.settings);
}

RuntimeErrors::RuntimeErrors(const Library& library, const Request& request,
                             const Deployment& deployment)
    : library_(library),
      request_(request),
      evidence_(deployment.evidence),
      runtime_name_(deployment.has_runtime ? deployment.runtime->name : ""),
      patterns_(runtime_patterns(library, runtime_name_)) {}

std::vector<std::string> RuntimeErrors::patterns() const {
  std::vector<std::string> texts;
  texts.reserve(patterns_.size());
  for (const RuntimePattern& each : patterns_) texts.push_back(each.pattern);
  return texts;
}

bool RuntimeErrors::is_from(const Runtime& runtime, const LoggedError& error) const {
  const auto is_in_traceback = [&](const std::string& sign) {
    return error.context.find(sign) != std::string::npos;
  };
  return runtime.name() == runtime_name_ ||
         std::ranges::any_of(runtime.log_signs(), is_in_traceback);
}

// What `check` finds under that rule, given the numbers in the message.
std::optional<RuntimeError> RuntimeErrors::confirm(Match& match, const LoggedError& error,
                                                   const Value::Map& facts) const {
  const KnownMessage& message = match.message;
  const Contract& contract = message.runtime->contract(message.releases[0]);
  Value::Map printed;
  Request request = request_;
  for (std::size_t index = 0; index < match.captures.size(); ++index) {
    if (message.captured[index]->kind != Expression::Kind::name) continue;
    const std::string& name = message.captured[index]->name;
    if (contract.find_tensor(name) != nullptr) {
      request.shapes.push_back(fmt::format("{}={}", name, as_shape(match.captures[index])));
    } else if (contract.is_quantity(name)) {
      printed.emplace(name, typed_word(match.captures[index]).from(error.origin));
    }
  }
  const bool names_release = !request_.runtime.empty() && request_.runtime != runtime_name_;
  for (const std::string& release : message.releases) {
    if (!names_release)
      request.runtime = message.runtime->name() + (release.empty() ? "" : '@' + release);
    try {
      Deployment deployment = gather(library_, request, evidence_)[0];
      add_logged(printed, deployment);
      add_logged(facts, deployment);
      const Report checked = findings_of(deployment);
      const auto found = std::ranges::find(checked.findings, message.rule, &Finding::rule);
      match.doubt = number_in_doubt(deployment, message, match.captures);
      if (found != checked.findings.end() && match.doubt.empty())
        return RuntimeError{*found, checked};
    } catch (const InputError&) {
      break;  // the user's flags are not this runtime's
    }
    if (names_release) break;
  }
  return std::nullopt;
}

std::optional<RuntimeError> RuntimeErrors::explain(const LoggedError& error,
                                                   const Value::Map& facts) const {
  std::vector<Match> matches;
  for (const LoggedError::Assertion& hit : error.assertions) {
    for (const KnownMessage& message : messages_of(patterns_[hit.pattern])) {
      if (!message.is_symptom || is_from(*message.runtime, error))
        matches.push_back({message, hit.captures});
    }
  }
  if (matches.empty()) return std::nullopt;
  std::stable_partition(matches.begin(), matches.end(),
                        [&](const Match& match) { return is_from(*match.message.runtime, error); });
  std::optional<RuntimeError> known;
  for (Match& match : matches) {
    if (!known) known = confirm(match, error, facts);
  }
  if (!known) known = {unconfirmed(matches[0].message)};
  Finding& finding = known->finding;
  if (!known->confirmed_by && !matches[0].doubt.empty()) {
    finding.notes.push_back(matches[0].doubt);
    finding.fix.clear();
  }
  finding.severity = Severity::error;
  std::erase_if(finding.labels,
                [&](const Label& label) { return label.origin.place() == error.origin.place(); });
  finding.labels.insert(finding.labels.begin(), {error.origin, ""});
  return known;
}

}  // namespace kvcontract
