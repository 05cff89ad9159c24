#include "explain/log_findings.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <bit>
#include <set>

#include "core/text.h"
#include "explain/error_finding.h"

namespace kvcontract {
namespace {

bool have_one_cause(const Finding& first, const Finding& second) {
  if (first.rule == second.rule && first.message == second.message) return true;
  if (first.causes.empty() || second.causes.empty()) return false;
  const Cause& a = first.causes[0];
  const Cause& b = second.causes[0];
  return a.used == b.used && a.instead_of == b.instead_of && a.factor == b.factor &&
         std::ranges::is_permutation(a.constraint, b.constraint);
}

std::int64_t line_of(const Origin& origin) { return origin.span->line; }

// Whether the error's text has a flag that the finding points at, or its telling numbers.
bool is_about(const std::string& text, const Finding& finding) {
  static const RE2 flag(R"(--([\w-]{5,}))", RE2::Latin1);
  static const RE2 number(R"(\b(\d+)\b)", RE2::Latin1);
  const auto all_in = [](std::string said, const RE2& pattern) {
    std::ranges::replace(said, '_', '-');
    std::set<std::string> found;
    re2::StringPiece rest(said);
    for (std::string each; RE2::FindAndConsume(&rest, pattern, &each);) found.insert(each);
    return found;
  };
  std::string said = finding.message;
  for (const Label& label : finding.labels) said += ' ' + label.origin.flag;
  std::string dashed = text;
  std::ranges::replace(dashed, '_', '-');
  for (const std::string& name : all_in(said, flag)) {
    if (dashed.find(name) != std::string::npos) return true;
  }
  // A small number or a power of two is shared by chance too often to count alone.
  int weight = 0;
  const std::set<std::string> logged = all_in(text, number);
  for (const std::string& each : all_in(said, number)) {
    const auto value = static_cast<std::uint64_t>(parse_integer(each).value_or(0));
    if (value > 1 && logged.contains(each))
      weight += value > 100 && !std::has_single_bit(value) ? 2 : 1;
  }
  return weight >= 2;
}

class Explanation {
 public:
  Explanation(const RuntimeErrors& runtimes, const RunEvidence& run, ModelSizes model,
              const Report& checked, Report& report)
      : runtimes_(runtimes), run_(run), model_(std::move(model)), report_(report) {
    std::ranges::copy_if(checked.findings, std::back_inserter(refused_),
                         [](const Finding& each) { return each.severity == Severity::error; });
  }

  void add_errors(const std::vector<LoggedError>& errors) {
    for (const LoggedError& error : errors) add_error(error);
    // An unknown wording counts only if its numbers mean something, or nothing better was found.
    if (report_.findings.empty() && unexplained_guess_)
      report_.findings.push_back(*unexplained_guess_);
  }

  // An error in words that we do not know may still be one that `check` foresees.
  void add_failure(const LoggedError& failure) {
    constexpr std::int64_t most_heading_lines = 3;
    const bool is_explained = !report_.findings.empty();
    if (is_explained && line_of(report_.findings[0].labels[0].origin) <=
                            line_of(failure.origin) + most_heading_lines)
      return;
    if (!is_explained && add_foreseen(failure)) return;
    const bool has_findings = is_explained || (run_.launch.is_whole() && !refused_.empty());
    report_.unchecked.push_back({has_findings ? Unchecked::Kind::open : Unchecked::Kind::blocking,
                                 failure.origin.file,
                                 fmt::format("the first error, on line {}, is not one that we know",
                                             line_of(failure.origin))});
  }

  // So that `explain` never says less than `check` would.
  void add_other_refusals() {
    const auto is_answer = [](const Finding& finding) {
      return !finding.causes.empty() || finding.rule != "shape-error";
    };
    if (!run_.launch.is_whole() || std::ranges::any_of(report_.findings, is_answer)) return;
    for (Finding finding : refused_) {
      for (Cause& cause : finding.causes) cause.confidence = Confidence::possible;
      finding.message = "the inputs have a fault of their own: " + finding.message;
      finding.notes.emplace_back(
          "`check` finds this in the inputs, and nothing ties it to the log");
      report_.findings.push_back(std::move(finding));
    }
  }

 private:
  void add_error(const LoggedError& error) {
    if (error.may_be_cut) {
      report_.unchecked.push_back(
          blocked_by(InputError(error.origin,
                                "this error's last number may go on in the next line; join the "
                                "two if it does, and else put an empty line between them")));
      return;
    }
    const std::optional<RuntimeError> known = runtimes_.explain(error, run_);
    if (known && known->basis == RuntimeError::Basis::check) {
      report_.runtime_name = known->runtime_name;
      report_.runtime_version = known->runtime_version;
      return add_finding(error, known->finding);
    }
    if (add_foreseen(error)) return;
    if (error.message == nullptr || (known && known->basis == RuntimeError::Basis::refusal)) {
      if (known) add_finding(error, known->finding);
      return;
    }
    Finding diagnosed = diagnose_error(error, model_);
    if (run_.lacks_model && model_.layers.empty()) {
      diagnosed.fix.text =
          "give the model's config or GGUF file after the log, to have these numbers explained";
    }
    // A runtime's own words say more than a mere guess at its numbers does.
    const bool is_weak =
        diagnosed.causes.empty() ||
        (error.message->is_guess && diagnosed.causes[0].confidence == Confidence::possible);
    if (known && is_weak) {
      add_finding(error, known->finding);
    } else if (!diagnosed.causes.empty() || !error.message->is_guess) {
      add_finding(error, diagnosed);
    } else if (!unexplained_guess_) {
      unexplained_guess_ = diagnosed;
    }
  }

  bool add_foreseen(const LoggedError& error) {
    const auto found = std::ranges::find_if(
        refused_, [&](const Finding& finding) { return is_about(error.text, finding); });
    if (found == refused_.end()) return false;
    Finding finding = *found;
    for (Cause& cause : finding.causes)
      cause.confidence = std::max(cause.confidence, Confidence::likely);
    finding.labels.insert(finding.labels.begin(), {error.origin, ""});
    add_finding(error, finding);
    return true;
  }

  void add_finding(const LoggedError& error, Finding finding) {
    if (error.repeats > 0) finding.labels[0].text = "and again further on";
    for (Finding& earlier : report_.findings) {
      if (!have_one_cause(earlier, finding)) continue;
      if (line_of(earlier.labels[0].origin) != line_of(error.origin))
        earlier.notes.push_back(fmt::format("the same explains line {}", line_of(error.origin)));
      return;
    }
    report_.findings.push_back(finding);
  }

  const RuntimeErrors& runtimes_;
  const RunEvidence& run_;
  ModelSizes model_;
  Report& report_;
  std::vector<Finding> refused_;  // the errors of `check`
  std::optional<Finding> unexplained_guess_;
};

}  // namespace

void add_log_findings(const LogScan& scan, const RuntimeErrors& runtimes, const RunEvidence& run,
                      ModelSizes model, const Report& checked, Report& report) {
  Explanation explanation(runtimes, run, std::move(model), checked, report);
  explanation.add_errors(scan.errors);
  const bool is_blocked = report.count(Unchecked::Kind::blocking) > 0;
  if (scan.first_failure && !is_blocked) explanation.add_failure(*scan.first_failure);
  if (scan.first_failure || !report.findings.empty()) explanation.add_other_refusals();
  for (Finding& finding : report.findings) finding.fix.edits.clear();  // a log is not mended
}

}  // namespace kvcontract
