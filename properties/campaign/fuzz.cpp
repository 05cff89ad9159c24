#include "campaign/fuzz.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <future>
#include <random>

#include "campaign/declared_operations.h"
#include "campaign/deployed_space.h"
#include "campaign/fuzz_report.h"
#include "check/check.h"
#include "check/latent.h"
#include "core/choice.h"
#include "core/dtype.h"
#include "core/lists.h"
#include "core/text.h"
#include "kernels/isolation.h"
#include "properties/cases/block_managers.h"
#include "properties/cases/replay.h"
#include "properties/mistakes/recognise.h"
#include "readers/input.h"
#include "resolve/gather.h"
#include "worker/user_kernel.h"

namespace kvcontract {
namespace {

std::vector<Case> cases_to_replay(const std::string& path) {
  constexpr std::size_t most_bytes = 1 << 22;
  std::error_code error;
  if (path.starts_with(replay_prefix) && !std::filesystem::exists(path, error)) {
    std::vector<Case> cases;
    for (const std::string_view text : split(path, ' '))
      cases.push_back(parse_replay(text, {.flag = "--replay"}));
    return cases;
  }
  const Input input = Input::open(path);
  if (input.size() > most_bytes)
    throw InputError({.file = path}, "it is too large for a replay file");
  return parse_replay_file(input.read_up_to(0, most_bytes), path);
}

Operation named_operation(const std::string& name) {
  return static_cast<Operation>(choice_among(operation_names, name, "--op", "operation"));
}

Subject load_users_kernel(const FuzzRequest& options) {
  Subject subject{.only_operation = !options.operation.empty() ? named_operation(options.operation)
                                    : !options.replay.empty()
                                        ? cases_to_replay(options.replay)[0].operation
                                        : Operation::decode};
  const UserKernel kernel{options.kernel, std::string(name_of(*subject.only_operation)),
                          options.call_seconds};
  // One alone first, so that the others find whatever it compiles while it loads.
  subject.jobs.push_back(load_user_kernel(kernel));
  std::vector<std::future<Implementation>> others;
  for (int job = 1; job < options.jobs && options.replay.empty(); ++job)
    others.push_back(std::async(std::launch::async, load_user_kernel, kernel));
  for (auto& other : others) subject.jobs.push_back(other.get());
  return subject;
}

// A user's kernel gets whole layers in the types that NumPy has, unless something asks for more.
void narrow_for_user(Space& space, const CaseSettings& settings) {
  if (!space.fixed.contains("tensor_parallel")) space.fix("tensor_parallel", {1});
  if (settings.lists.contains("cache_dtype")) return;
  std::vector<std::int64_t> plain{static_cast<int>(Element::f32), static_cast<int>(Element::f16)};
  if (const auto* allowed = space.allowed("cache_dtype", {})) {
    std::erase_if(plain, [&](std::int64_t element) { return !contains(*allowed, element); });
  }
  if (!plain.empty()) space.fixed["cache_dtype"] = plain;
}

class FuzzRun {
 public:
  FuzzRun(const FuzzRequest& options, const FuzzHost& host, const Subject& subject, Effort effort)
      : options_(options), host_(host), subject_(subject), effort_(std::move(effort)) {}

  Report run(const Deployment& deployment, const CaseSettings& settings) {
    report_ = deployment.opening;
    modelled_words_ = deployment.modelled_words;
    report_.runtime_name = deployment.runtime->name;
    report_.fuzz = {.seed = effort_.seed,
                    .is_replay = !options_.replay.empty(),
                    .kernel = subject_.jobs[0].name};
    try {
      if (!inspect_files(deployment)) return report_;
      if (options_.kernel.empty() && options_.replay.empty()) {
        search_contract(deployment);
        if (Resolved(deployment).value_of("has_kernels") == false) {
          if (options_.operation.empty() && options_.with.empty()) return report_;
          throw InputError({.flag = "--runtime " + report_.runtime_name},
                           "it has no kernels, so --op and --with do not apply");
        }
      }
      space_ = deployed_space(deployment, settings, report_.unchecked);
      if (subject_.only_operation) narrow_for_user(space_, settings);
      apply_options(deployment.has_runtime);
      add_coverage(options_.replay.empty() ? explore() : replay(), report_);
    } catch (const InputError& error) {
      report_.unchecked.push_back(blocked_by(error));
    }
    return report_;
  }

 private:
  // False if a file cannot be used.
  bool inspect_files(const Deployment& deployment) {
    if (deployment.evidence->documents.empty())
      return report_.count(Unchecked::Kind::blocking) == 0;
    const Report checked = check(Resolved(deployment));
    report_.model = checked.model;
    report_.findings = checked.findings;
    std::erase_if(report_.findings,
                  [](const Finding& finding) { return finding.severity != Severity::error; });
    for (Finding& error : report_.findings)
      error.notes.emplace_back(
          "`kvcontract check` fails on this deployment, whatever its kernels do");
    report_.unchecked = checked.unchecked;
    // The cases decide what `check` leaves open, and give the contract something to work on.
    std::erase_if(report_.unchecked, [&](const Unchecked& item) {
      return item.kind == Unchecked::Kind::open || item.subject == report_.runtime_name;
    });
    return report_.count(Unchecked::Kind::blocking) == 0;
  }

  // What is wrong with the runtime itself, whatever its kernels do.
  void search_contract(const Deployment& deployment) {
    report_.fuzz->cases = run_declared_operations(deployment, report_);
    for (Finding& fault : latent_faults(Resolved(deployment)))
      report_.findings.push_back(std::move(fault));
    sort_by_severity(report_.findings);
  }

  void apply_options(bool has_runtime) {
    const std::set<Feature> with = named_features(options_.with, "--with");
    if (has_runtime && !with.contains(Feature::any_layout) && !space_.fixed.contains("layout"))
      space_.fix("layout", {0});
    space_.features.insert(with.begin(), with.end());
    space_.features.insert(subject_.features.begin(), subject_.features.end());
    for (const Feature feature : named_features(options_.without, "--without")) {
      space_.features.erase(feature);
      if (feature == Feature::window) space_.fix("sliding_window", {0});
      if (feature == Feature::softcap) space_.fix("soft_cap", {0});
    }
    if (!options_.precision.empty()) {
      const std::string name = canonical_dtype(options_.precision);
      choice_among(precision_names, name, "--precision", "precision");
      space_.fix("precision", {name});
    }
    const std::optional<Operation> operation =
        options_.operation.empty() ? subject_.only_operation : named_operation(options_.operation);
    if (operation) space_.fix("operation", {std::string(name_of(*operation))});
    if (options_.replay.empty() && topics_of(space_, subject_.jobs[0]).empty()) {
      throw InputError({.flag = "--kernel " + subject_.jobs[0].name},
                       "it has no operation with a property that these options ask for");
    }
  }

  void add_failure(const Counterexample& failure) {
    const Implementation& kernel = subject_.jobs[0];
    const auto mistakes = matching_mistakes(kernel, space_, failure);
    Finding& finding =
        *report_.findings.insert(report_.findings.begin(), finding_for(failure, mistakes));
    const auto precision =
        mistakes.empty() ? excusing_precision(kernel, space_, failure) : std::nullopt;
    if (precision) {
      finding.fix.text = fmt::format(
          "if it rounds its operands, logits or result to {0} by design, give --precision {0}",
          precision_names[static_cast<int>(*precision)]);
    }
    std::vector<std::string> cases;
    for (const Case& test : failure.earlier) cases.push_back(replay_text(test));
    cases.push_back(replay_text(failure.test));
    host_.keep_failure(cases, modelled_words_, finding);
  }

  SearchResult explore() {
    Effort effort = effort_;
    double next_line = 5;
    effort.progress = [&](const SearchResult& so_far) {
      if (so_far.seconds < next_line || so_far.seconds >= effort.seconds || so_far.cases() == 0)
        return;
      next_line = so_far.seconds + std::min(so_far.seconds, 60.0);
      host_.show_progress(fmt::format("{:.0f} s: {}, up to {}", so_far.seconds,
                                      counted(so_far.cases(), "case"),
                                      counted(so_far.reach.sizes.at("seq_len").most, "token")));
    };
    SearchResult result = search(subject_.jobs, space_, effort);
    if (!result.failure) return result;
    add_failure(*result.failure);
    if (result.failure->outcome.property != Property::nan_poison) return result;

    // Some kernels fail under NaN by design, and that must not hide a fault of another kind.
    space_.features.erase(Feature::nan_poison);
    effort.seconds = std::max(effort.seconds - result.seconds, effort.seconds / 2);
    SearchResult rest = search(subject_.jobs, space_, effort);
    if (rest.failure) add_failure(*rest.failure);
    rest.add(result);
    return rest;
  }

  SearchResult replay() {
    const Implementation& kernel = subject_.jobs[0];
    const Origin origin{.flag = "--replay " + options_.replay};
    SearchResult result;
    for (const Case& test : cases_to_replay(options_.replay)) {
      if (!provides(kernel, test.operation) ||
          subject_.only_operation.value_or(test.operation) != test.operation) {
        throw InputError(
            origin, fmt::format("{} is not a kernel for {}", kernel.name, name_of(test.operation)));
      }
      if (const std::string cause = why_unrunnable(test, space_.layouts); !cause.empty())
        throw InputError(origin, cause);
      const Outcome outcome = check_case(kernel, test, space_.layouts);
      result.count(result.coverage.emplace_back(Coverage{{test.operation, test.property}}), test,
                   outcome);
      if (kernel.isolation && !kernel.isolation->printed().empty())
        host_.show_progress(kernel.isolation->printed());
      if (!outcome.violated()) continue;
      result.failure = {test, outcome, test};
      add_failure(*result.failure);
      break;
    }
    return result;
  }

  const FuzzRequest& options_;
  const FuzzHost& host_;
  const Subject& subject_;
  const Effort effort_;
  std::vector<std::string> modelled_words_;
  Space space_;
  Report report_;
};

}  // namespace

Subject load_subject(const FuzzRequest& options) {
  if (options.kernel.find_first_of(":./") != std::string::npos) return load_users_kernel(options);
  const std::string name = options.kernel.empty() ? "reference" : options.kernel;
  choice_among(implementation_names(), name, "--kernel", "kernel");
  Subject subject{.features = {Feature::token_scales, Feature::mixed_precision,
                               Feature::log_sum_exp, Feature::any_layout}};
  for (int job = 0; job < options.jobs; ++job) {
    const Implementation& added =
        subject.jobs.emplace_back(with_block_managers(*find_implementation(name)));
    if (!added.unavailable.empty()) {
      throw InputError({.flag = "--kernel " + name},
                       fmt::format("{} is unavailable: {}", name, added.unavailable));
    }
  }
  return subject;
}

std::vector<Report> fuzz(const Library& library, Request request, const FuzzRequest& options,
                         const Subject& subject, const FuzzHost& host) {
  const CaseSettings settings = split_settings(request.settings);
  request.settings = settings.plain;
  const std::vector<Deployment> deployments = gather(library, request);

  Effort effort{.seed = options.seed.value_or(options.replay.empty() ? std::random_device()() : 0)};
  if (options.cases) effort.cases = *options.cases;
  if (options.seconds || !options.cases) {
    effort.seconds = options.seconds.value_or(10) / static_cast<double>(deployments.size());
  }
  std::vector<Report> reports;
  reports.reserve(deployments.size());
  for (const Deployment& deployment : deployments) {
    reports.push_back(FuzzRun(options, host, subject, effort).run(deployment, settings));
  }
  return reports;
}

}  // namespace kvcontract
