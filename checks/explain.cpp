#include "checks/explain.h"

#include <fmt/core.h>

#include <algorithm>

#include "checks/check.h"
#include "checks/gather.h"
#include "checks/known_messages.h"
#include "core/quantity.h"
#include "diagnosis/error_finding.h"
#include "diagnosis/log_scan.h"
#include "readers/words.h"

namespace kvcontract {
namespace {

// Adds what nothing states yet. A model's own file outranks what a log prints of it.
void add_stated(const Value::Map& values, Deployment& deployment) {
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

// A log prints what a model's file states, and leaves out what follows from that.
Value::Map with_usual_defaults(Value::Map facts) {
  const Value stated(facts);
  const Value& heads = stated["attention_head_count"];
  if (!heads.is_known()) return facts;
  facts.emplace("attention_head_count_kv", heads);
  if (stated["embedding_length"].is_known())
    facts.emplace("key_length", stated["embedding_length"].integer() / heads.integer());
  return facts;
}

// "512, 8" is "512x8".
std::string as_shape(std::string sizes) {
  std::erase(sizes, ' ');
  std::replace(sizes.begin(), sizes.end(), ',', 'x');
  return sizes;
}

LayerSizes layer_sizes(const Deployment& deployment) {
  Binding binding(deployment);
  const bool has_model = !binding.models.empty();
  if (has_model && binding.models[0].missing()) return {};
  const std::int64_t layer_count = has_model ? binding.models[0].get("block_count").integer() : 1;
  LayerSizes layers(layer_count);
  for (std::int64_t layer = 0; layer < layer_count; ++layer) {
    const Evaluation::Bound bound(binding.evaluation, "layer", layer);
    for (const Quantity& quantity : quantities()) {
      const bool is_models = quantity.owner == Quantity::Owner::model;
      Value value;
      binding.runtime.in_case({}, [&] {
        value = is_models && has_model ? binding.models[0].quantity(quantity.name)
                                       : binding.runtime.get(quantity.name);
      });
      // A runtime's default is not what the user ran with.
      if (value.is_known() && !value.is_nothing() && (is_models || value.origin()->rule.empty())) {
        layers[layer].emplace(quantity.name, value);
      }
    }
  }
  const auto attends = [](const Value::Map& layer) {
    return layer.contains("attention_head_count");
  };
  return std::any_of(layers.begin(), layers.end(), attends) ? layers : LayerSizes();
}

class LogExplainer {
 public:
  LogExplainer(Library& library, const Request& request) : library_(library), request_(request) {
    const std::size_t at = request.runtime.find('@');
    runtime_name_ = request.runtime.substr(0, at);
    names_release_ = at != std::string::npos;
  }

  Report explain(std::istream& log, const std::string& log_name) {
    Deployment deployment = gather(library_, request_)[0];
    if (deployment.has_runtime) runtime_name_ = deployment.runtime->name;
    messages_ = known_messages(library_, runtime_name_);
    std::vector<std::string> patterns;
    for (const KnownMessage& message : messages_) patterns.push_back(message.pattern);
    LogScan scan = scan_log(log, log_name, patterns);
    facts_ = with_usual_defaults(scan.facts);
    add_stated(facts_, deployment);

    const Report checked = check(deployment);
    report_ = {.purpose = Report::Purpose::explanation,
               .runtime_name = checked.runtime_name,
               .runtime_version = checked.runtime_version,
               .model = checked.model,
               .unchecked = deployment.opening.unchecked};
    if (!deployment.models.empty() && !checked.model) keep_why_no_model(checked);
    layers_ = layer_sizes(deployment);

    for (const LoggedError& error : scan.errors) add(error);
    // An unknown wording counts only if nothing better was found, or its numbers mean something.
    if (report_.findings.empty() && unexplained_guess_)
      report_.findings.push_back(*unexplained_guess_);
    if (report_.findings.empty()) {
      report_.unchecked.push_back(blocked_by(
          InputError({.file = log_name}, "this log holds no shape error that we recognise")));
    } else {
      report_.compared.push_back({"shape-error", log_name});
    }
    return report_;
  }

 private:
  // The error is still recognised, so this does not block.
  void keep_why_no_model(const Report& checked) {
    for (std::size_t index = report_.unchecked.size(); index < checked.unchecked.size(); ++index) {
      report_.unchecked.push_back(checked.unchecked[index]);
      report_.unchecked.back().kind = Unchecked::Kind::open;
    }
  }

  bool is_from(const KnownMessage& message, const LoggedError& error) const {
    const auto is_in_traceback = [&](const std::string& sign) {
      return error.context.find(sign) != std::string::npos;
    };
    const std::vector<std::string>& signs = message.runtime->log_signs();
    return message.runtime->name() == runtime_name_ ||
           std::any_of(signs.begin(), signs.end(), is_in_traceback);
  }

  // What `check` finds under that rule, given the numbers in the message.
  std::optional<Finding> confirm(const KnownMessage& message, const LoggedError& error,
                                 const std::vector<std::string>& captures) {
    const Contract& contract = message.runtime->contract(message.releases[0]);
    Value::Map printed;
    Request request = request_;
    for (std::size_t index = 0; index < captures.size(); ++index) {
      const std::string& name = message.quantities[index];
      if (contract.find_tensor(name) != nullptr) {
        request.shapes.push_back(fmt::format("{}={}", name, as_shape(captures[index])));
      } else if (!name.empty()) {
        printed.emplace(name, typed_word(captures[index]).from(error.origin));
      }
    }
    for (const std::string& release : message.releases) {
      if (!names_release_)
        request.runtime = message.runtime->name() + (release.empty() ? "" : '@' + release);
      try {
        Deployment deployment = gather(library_, request)[0];
        add_stated(printed, deployment);
        add_stated(facts_, deployment);
        Report checked = check(deployment);
        const auto found =
            std::find_if(checked.findings.begin(), checked.findings.end(),
                         [&](const Finding& finding) { return finding.rule == message.rule; });
        if (found == checked.findings.end()) continue;
        report_.runtime_name = checked.runtime_name;
        report_.runtime_version = checked.runtime_version;
        return *found;
      } catch (const InputError&) {
        return std::nullopt;  // the user's flags are not this runtime's
      }
    }
    return std::nullopt;
  }

  // The rule's quantities are known even where their values are not.
  Finding unconfirmed(const KnownMessage& message) {
    Finding finding{.rule = message.rule,
                    .message = fmt::format("{} refused its settings", message.runtime->name()),
                    .notes = {message.advice->about},
                    .fix = fmt::format(
                        "give the model, --runtime {} and its flags, to be told which values work",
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

  std::optional<Finding> finding_for(const LoggedError& error) {
    std::vector<LoggedError::Assertion> assertions = error.assertions;
    std::erase_if(assertions, [&](const auto& hit) {
      return messages_[hit.pattern].is_symptom && !is_from(messages_[hit.pattern], error);
    });
    std::stable_partition(assertions.begin(), assertions.end(),
                          [&](const auto& hit) { return is_from(messages_[hit.pattern], error); });
    std::optional<Finding> known;
    for (const auto& hit : assertions) {
      if (!known) known = confirm(messages_[hit.pattern], error, hit.captures);
    }
    if (!known && error.message != nullptr) {
      Finding diagnosed = diagnose_error(error, layers_);
      if (!diagnosed.causes.empty() || assertions.empty()) return diagnosed;
    }
    if (assertions.empty()) return std::nullopt;
    if (!known) known = unconfirmed(messages_[assertions[0].pattern]);
    known->severity = Severity::error;
    std::erase_if(known->labels,
                  [&](const Label& label) { return label.origin.place() == error.origin.place(); });
    known->labels.insert(known->labels.begin(), {error.origin, ""});
    return known;
  }

  void add(const LoggedError& error) {
    std::optional<Finding> finding = finding_for(error);
    if (!finding) return;
    if (error.repeats > 0) finding->labels[0].text = "and again further on";
    if (finding->rule == "shape-error" && error.message->is_guess && finding->causes.empty()) {
      if (!unexplained_guess_) unexplained_guess_ = finding;
      return;
    }
    for (Finding& earlier : report_.findings) {
      if (earlier.causes.empty() || finding->causes.empty()) continue;
      Cause cause = finding->causes[0];
      cause.confidence = earlier.causes[0].confidence;
      if (cause != earlier.causes[0]) continue;
      earlier.notes.push_back(fmt::format("the same explains line {}", error.origin.span->line));
      return;
    }
    report_.findings.push_back(*finding);
  }

  Library& library_;
  const Request& request_;
  std::string runtime_name_;
  bool names_release_ = false;
  std::vector<KnownMessage> messages_;
  Value::Map facts_;
  LayerSizes layers_;
  Report report_;
  std::optional<Finding> unexplained_guess_;
};

}  // namespace

Report explain(Library& library, const Request& request, std::istream& log,
               const std::string& log_name) {
  return LogExplainer(library, request).explain(log, log_name);
}

}  // namespace kvcontract
