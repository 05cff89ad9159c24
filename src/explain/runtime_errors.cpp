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

// From "512, 8".
Shape shape_in(const std::string& sizes) {
  Shape shape;
  for (const std::string_view size : split(sizes, ','))
    shape.push_back(parse_integer(trimmed_front(size)));
  return shape;
}

// Says which number of the message the inputs do not give, in any layer or rank. Empty if none.
std::string conflicting_number(RuntimeScope& runtime, const KnownMessage& message,
                               const std::vector<std::string>& captures) {
  for (std::size_t index = 0; index < captures.size(); ++index) {
    const Expression& shown = *message.captured[index];
    const auto logged = parse_integer(captures[index]);
    if (!logged || runtime.contract().find_tensor(shown.name) != nullptr) continue;
    bool may_fit = false;
    Value given;
    runtime.for_each_case([&] {
      const Value value = runtime.evaluate(shown);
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
  Finding finding{.rule = message.rule,
                  .message = fmt::format("{} refused its settings", message.runtime->name()),
                  .notes = {message.advice->about},
                  .fix = {fmt::format(
                      "give the model, --runtime {} and its flags, to be told which values work",
                      message.runtime->name())}};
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

Resolved with_logged(const Resolved& resolved, const Value::Map& values) {
  const bool has_family = resolved.has_model_file() && resolved.families()[0].file().family_known;
  Value::Map settings;
  for (const auto& [name, value] : values) {
    if (resolved.overlay().settings[name].is_known() || (has_family && is_model_quantity(name)))
      continue;
    try {
      const Quantity* shared = find_quantity(name);
      settings.emplace(name, shared != nullptr ? shared->accept(value) : value);
    } catch (const InputError&) {
      continue;  // the log only seemed to state it
    }
  }
  return resolved.with({.settings = settings});
}

RuntimeErrors::RuntimeErrors(const Library& library, const Request& request,
                             const Deployment& deployment)
    : library_(library),
      request_(request),
      evidence_(deployment.evidence),
      asked_(choose_runtime(library, request.runtime)),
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
  for (const std::string& release :
       asked_.release.empty() ? message.releases : std::vector{asked_.release}) {
    try {
      Deployment deployment = gather(library_, request_, evidence_, {message.runtime, release})[0];
      Value::Map printed;
      for (std::size_t index = 0; index < match.captures.size(); ++index) {
        if (message.captured[index]->kind != Expression::Kind::name) continue;
        const std::string& name = message.captured[index]->name;
        if (const Tensor* tensor = deployment.runtime->find_tensor(name)) {
          deployment.observations.push_back(
              {tensor, shape_in(match.captures[index]), "", error.origin});
        } else if (deployment.runtime->is_quantity(name)) {
          printed.emplace(name, typed_word(match.captures[index]).from(error.origin));
        }
      }
      const Resolved resolved = with_logged(with_logged(Resolved(deployment), printed), facts);
      const Report checked = findings_of(resolved);
      const auto found = std::ranges::find(checked.findings, message.rule, &Finding::rule);
      match.conflict = conflicting_number(resolved.runtime(), message, match.captures);
      if (found != checked.findings.end() && match.conflict.empty())
        return RuntimeError{*found, checked};
    } catch (const InputError&) {
      break;  // the user's flags are not this runtime's
    }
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
  if (!known->confirmed_by && !matches[0].conflict.empty()) {
    finding.notes.push_back(matches[0].conflict);
    finding.fix = {};
  }
  finding.severity = Severity::error;
  std::erase_if(finding.labels,
                [&](const Label& label) { return label.origin.place() == error.origin.place(); });
  finding.labels.insert(finding.labels.begin(), {error.origin, ""});
  return known;
}

}  // namespace kvcontract
