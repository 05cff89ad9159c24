#include "explain/runtime_errors.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>

#include "check/check.h"
#include "core/lists.h"
#include "core/text.h"
#include "explain/refusal_finding.h"
#include "readers/words.h"

namespace kvcontract {
namespace {

constexpr std::size_t most_tried_releases = 4;

struct RuleMatch {
  KnownMessage message;
  std::vector<std::string> captures;
  std::string conflict;  // why the inputs cannot be what gave the message
};

// From "512, 8".
Shape shape_in(const std::string& sizes) {
  Shape shape;
  for (const std::string_view size : split(sizes, ','))
    shape.push_back(
        parse_integer(size.substr(std::min(size.find_first_not_of(" \n"), size.size()))));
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

// With no inputs that break the rule, its quantities are still known, and what to do in general.
Finding unconfirmed(const RuleMatch& match, bool lacks_model) {
  const KnownMessage& message = match.message;
  const std::string& runtime = message.runtime->name();
  Finding finding{.rule = message.rule,
                  .message = fmt::format("{} refused its settings", runtime),
                  .notes = {message.advice->about, match.conflict},
                  .fix = {message.advice->help}};
  if (lacks_model)
    finding.notes.emplace_back("with the model's files after the log, values are proposed");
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
  std::vector<std::string> flags;
  for (const auto& [name, declared] : scope.contract().quantities) {
    if (contains(cause.constraint, name) && !declared.flag.empty() &&
        finding.fix.text.find(declared.flag) == std::string::npos)
      flags.push_back(declared.flag);
  }
  if (!flags.empty()) finding.fix.text += fmt::format(" The rule reads {}.", listed(flags));
  return finding;
}

bool is_from(const Runtime& runtime, const LoggedError& error, const RunEvidence& run) {
  const auto is_in_traceback = [&](const std::string& sign) {
    return error.context.find(sign) != std::string::npos;
  };
  return &runtime == run.launch.runtime() ||
         std::ranges::any_of(runtime.log_signs(), is_in_traceback);
}

std::string release_run(const Runtime& runtime, const RunEvidence& run) {
  return &runtime == run.launch.runtime() ? run.launch.release() : "";
}

// The one that was run, or else a few from the newest to the oldest.
std::vector<std::string> releases_to_try(const Runtime& runtime,
                                         const std::vector<std::string>& newest_first,
                                         const RunEvidence& run) {
  if (const std::string release = release_run(runtime, run); !release.empty()) return {release};
  std::vector<std::string> releases;
  for (std::size_t at = 0; at < most_tried_releases; ++at)
    add_once(releases, newest_first[at * (newest_first.size() - 1) / (most_tried_releases - 1)]);
  return releases;
}

// The first of `rules` that is broken, with the message's numbers among the inputs.
std::optional<RuntimeError> broken_among(const std::vector<std::string>& rules,
                                         const Resolved& resolved) {
  const Report checked = findings_of(resolved);
  const auto found = std::ranges::find_if(
      checked.findings, [&](const Finding& finding) { return contains(rules, finding.rule); });
  if (found == checked.findings.end()) return std::nullopt;
  return RuntimeError{RuntimeError::Basis::check, *found, checked.runtime_name,
                      checked.runtime_version};
}

Resolved with_printed(const Deployment& deployment, Value::Map printed, const RunEvidence& run) {
  std::erase_if(printed, [&](const auto& entry) {
    return entry.first == "gpu" || !deployment.runtime->is_quantity(entry.first);
  });
  return with_logged(with_logged(Resolved(deployment), printed), run.facts);
}

// What `confirm` gives for the first release under which it gives anything.
template <class Confirm>
std::optional<RuntimeError> confirm_in_some_release(const Runtime& runtime,
                                                    const std::vector<std::string>& newest_first,
                                                    const Value::Map& gpu, const RunEvidence& run,
                                                    const Confirm& confirm) {
  try {
    for (const std::string& release : releases_to_try(runtime, newest_first, run)) {
      if (auto found = confirm(run.launch.under(runtime, release, gpu))) return found;
    }
  } catch (const InputError&) {
    return std::nullopt;  // the user's flags are not this runtime's
  }
  return std::nullopt;
}

std::optional<RuntimeError> confirm_rule(RuleMatch& match, const LoggedError& error,
                                         const RunEvidence& run) {
  const KnownMessage& message = match.message;
  const auto confirm = [&](Deployment deployment) {
    Value::Map printed;
    for (std::size_t index = 0; index < match.captures.size(); ++index) {
      if (message.captured[index]->kind != Expression::Kind::name) continue;
      const std::string_view name = message.captured[index]->name;
      if (const Tensor* tensor = deployment.runtime->find_tensor(name)) {
        deployment.observations.push_back(
            {tensor, shape_in(match.captures[index]), "", error.origin});
      } else {
        printed.emplace(name, typed_word(match.captures[index]).from(error.origin));
      }
    }
    const Resolved resolved = with_printed(deployment, printed, run);
    const auto found = broken_among({message.rule}, resolved);
    match.conflict = conflicting_number(resolved.runtime(), message, match.captures);
    return match.conflict.empty() ? found : std::nullopt;
  };
  return confirm_in_some_release(*message.runtime, message.releases, {}, run, confirm);
}

std::optional<RuntimeError> confirm_refusal(const Refusal& refusal, const Runtime& runtime,
                                            const Value::Map& captures, const RunEvidence& run) {
  std::vector<std::string> releases = runtime.release_names();
  std::ranges::reverse(releases);
  const auto confirm = [&](const Deployment& deployment) {
    return broken_among(refusal.rules, with_printed(deployment, captures, run));
  };
  return confirm_in_some_release(runtime, releases, gpu_printed(captures), run, confirm);
}

std::optional<RuntimeError> explain_refusal(const Library& library,
                                            const LoggedError::Assertion& hit,
                                            const LoggedError& error, const RunEvidence& run) {
  const RefusalWording& wording = known_refusals().wordings[hit.pattern];
  const Refusal& refusal = known_refusals().all[wording.refusal];
  if (!refusal.after.empty() && !RE2::PartialMatch(error.context, RE2(refusal.after, RE2::Latin1)))
    return std::nullopt;
  const Runtime* runtime = run.launch.runtime();
  if (!refusal.runtimes.empty() &&
      (runtime == nullptr || !contains(refusal.runtimes, runtime->name())))
    runtime = library.runtime(refusal.runtimes[0]);

  Value::Map captures;
  for (std::size_t index = 0; index < hit.captures.size(); ++index) {
    std::string text = hit.captures[index];
    std::ranges::replace(text, '\n', ' ');
    captures[wording.captured[index]] = typed_word(join(words_in(text), " ")).from(error.origin);
  }
  Value::Map values = captures;
  if (runtime != nullptr) values["runtime"] = runtime->name();
  values.insert(run.values.begin(), run.values.end());
  const std::optional<Finding> own = refusal_finding(refusal, values);
  if (!own || (own->message.empty() && runtime != run.launch.runtime())) return std::nullopt;
  if (runtime != nullptr && !refusal.rules.empty()) {
    if (auto confirmed = confirm_refusal(refusal, *runtime, captures, run)) {
      if (confirmed->finding.fix.choices.empty() && !own->fix.text.empty())
        confirmed->finding.fix = own->fix;
      if (confirmed->finding.causes.empty()) confirmed->finding.causes = own->causes;
      return confirmed;
    }
  }
  if (own->message.empty()) return std::nullopt;
  return RuntimeError{RuntimeError::Basis::refusal, *own};
}

}  // namespace

RuntimeErrors::RuntimeErrors(const Library& library, const std::string& runtime_name)
    : library_(library), patterns_(runtime_patterns(library, runtime_name)) {}

std::vector<Wording> RuntimeErrors::wordings() const {
  std::vector<Wording> all;
  for (const RefusalWording& each : known_refusals().wordings) all.push_back(each.wording);
  for (const RuntimePattern& each : patterns_) all.push_back(each.wording);
  return all;
}

std::optional<RuntimeError> RuntimeErrors::explain(const LoggedError& error,
                                                   const RunEvidence& run) const {
  const std::size_t first_rule = known_refusals().wordings.size();
  std::optional<RuntimeError> known;
  std::vector<RuleMatch> matches;
  for (const LoggedError::Assertion& hit : error.assertions) {
    if (hit.pattern < first_rule) {
      if (!known) known = explain_refusal(library_, hit, error, run);
      continue;
    }
    if (known && known->basis == RuntimeError::Basis::check) break;
    const RuntimePattern& pattern = patterns_[hit.pattern - first_rule];
    for (const KnownMessage& message : messages_of(pattern, release_run(*pattern.runtime, run))) {
      if (!message.is_symptom || is_from(*message.runtime, error, run))
        matches.push_back({message, hit.captures});
    }
  }
  std::stable_partition(matches.begin(), matches.end(), [&](const RuleMatch& match) {
    return is_from(*match.message.runtime, error, run);
  });
  for (RuleMatch& match : matches) {
    auto confirmed = confirm_rule(match, error, run);
    if (!confirmed) continue;
    Fix& fix = confirmed->finding.fix;
    if (fix.choices.empty() && known) fix = known->finding.fix;
    if (fix.text.empty()) fix.text = match.message.advice->help;
    known = confirmed;
    break;
  }
  if (!known && matches.empty()) return std::nullopt;
  if (!known) known = {.finding = unconfirmed(matches[0], run.lacks_model)};

  Finding& finding = known->finding;
  finding.severity = Severity::error;
  std::erase_if(finding.labels,
                [&](const Label& label) { return label.origin.place() == error.origin.place(); });
  finding.labels.insert(finding.labels.begin(), {error.origin, ""});
  return known;
}

}  // namespace kvcontract
