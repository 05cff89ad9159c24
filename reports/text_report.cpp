#include "reports/text_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "core/text.h"
#include "reports/text_finding.h"
#include "reports/text_fuzz.h"
#include "reports/text_matrix.h"
#include "reports/text_needs.h"

namespace kvcontract {
namespace {

// Subjects, by what they have in common, in the order of the first of each.
class Groups {
 public:
  void add(const std::string& key, const std::string& subject) {
    const auto [position, added] = positions_.emplace(key, all.size());
    if (added) all.emplace_back(key, std::vector<std::string>());
    all[position->second].second.push_back(subject);
  }

  std::vector<std::pair<std::string, std::vector<std::string>>> all;

 private:
  std::map<std::string, std::size_t> positions_;
};

std::string compared_text(const Report& report) {
  std::map<std::string, std::vector<std::string>> by_rule;
  for (const Compared& item : report.compared) by_rule[item.rule].push_back(item.subject);
  std::vector<std::string> parts;
  const auto take = [&](const char* rule, const auto& wording) {
    const auto subjects = by_rule.extract(rule);
    if (subjects) parts.push_back(wording(subjects.mapped()));
  };
  const auto count_of = [](const char* noun) {
    return [noun](const std::vector<std::string>& subjects) {
      return counted(std::ssize(subjects), noun);
    };
  };
  take("hyperparameters", [](const auto& paths) { return "the keys of " + listed(paths); });
  take("files-agree", [](const auto& subjects) {
    return counted(std::ssize(subjects), "value") + " that two files state";
  });
  take("weight-shape",
       [](const auto& subjects) { return counted(std::ssize(subjects), "kind") + " of weight"; });
  take("entry-point-signature", count_of("entry point"));
  take("tensor-shape", count_of("observed shape"));
  take("operation-axis", count_of("cache operation"));
  if (!by_rule.empty()) parts.push_back(counted(std::ssize(by_rule), "rule"));
  return listed(parts, "and", 12);
}

void print_aside(Terminal& out, std::string_view heading, const std::string& text) {
  out.put(fmt::format("{:<12} ", heading), Style::dim).line(text);
}

void print_unchecked(Terminal& out, const Report& report, Unchecked::Kind kind,
                     std::string_view heading) {
  Groups by_reason;
  for (const Unchecked& item : report.unchecked) {
    if (item.kind == kind) by_reason.add(item.reason, item.subject);
  }
  for (const auto& [reason, subjects] : by_reason.all) {
    print_aside(out, std::exchange(heading, ""),
                fmt::format("{} ({})", listed(subjects, "and", 8), reason));
  }
}

void print_verdict(Terminal& out, Verdict verdict, const std::string& detail) {
  constexpr Style styles[] = {Style::green, Style::red, Style::yellow};
  out.put(to_string(verdict), styles[static_cast<int>(verdict)]).line(": " + detail);
}

std::string verdict_detail(const Report& report) {
  std::vector<std::string> counts;
  for (const Severity severity : {Severity::error, Severity::warning}) {
    if (report.count(severity) > 0)
      counts.push_back(counted(report.count(severity), to_string(severity)));
  }
  if (report.verdict() == Verdict::unchecked) {
    counts.insert(counts.begin(), "could not check, for the reason above");
  } else if (report.verdict() == Verdict::fail && report.count(Severity::error) == 0) {
    if (report.count(Unchecked::Kind::open) > 0)
      counts.push_back(fmt::format("{} not checked", report.count(Unchecked::Kind::open)));
    counts.emplace_back("which --strict does not allow");
  } else if (report.verdict() == Verdict::pass) {
    const std::string runtime =
        report.runtime_name + (report.runtime_version.empty() ? "" : ' ' + report.runtime_version);
    counts.insert(
        counts.begin(),
        report.fuzz ? fmt::format("every property held in {}", counted(report.fuzz->cases, "case"))
        : runtime.empty() ? "the model agrees with itself; no runtime was checked"
                          : fmt::format("the contract of {} holds", runtime));
  }
  return join(counts, ", ");
}

void print_report(Terminal& out, const Report& report, const TextOptions& options) {
  if (options.with_needs) print_needs(out, report);
  for (const Finding& finding : report.findings) print_finding(out, finding);
  for (const Unchecked& item : report.unchecked) {
    if (item.kind == Unchecked::Kind::blocking) print_obstacle(out, item);
  }
  if (report.purpose == Report::Purpose::explanation) {
    print_unchecked(out, report, Unchecked::Kind::open, "not used");
    return;
  }
  out.paragraph();
  if (report.fuzz) {
    for (const auto& [heading, text] : fuzz_lines(report)) print_aside(out, heading, text);
  } else if (!report.compared.empty()) {
    print_aside(out, "compared", compared_text(report));
  }
  for (const Compared& item : report.compared) {
    if (item.is_choice)
      print_aside(out, "remaining", fmt::format("{}: {}", item.rule, item.subject));
  }
  if (!options.with_needs && report.model && !report.model->has_cache())
    print_aside(out, "model", "has no KV cache");
  print_unchecked(out, report, Unchecked::Kind::open, "not checked");
  print_unchecked(out, report, Unchecked::Kind::skipped, "skipped");
  print_verdict(out, report.verdict(), verdict_detail(report));
}

}  // namespace

std::string text_report(const std::vector<Report>& reports, const TextOptions& options) {
  Terminal out(options.colour);
  if (options.with_needs && reports[0].purpose == Report::Purpose::matrix_row && reports[0].model) {
    print_matrix(out, reports);
    return out.text();
  }
  std::map<Verdict, std::int64_t> counts;
  for (const Report& report : reports) {
    out.paragraph();
    if (!report.name.empty()) out.line("== " + report.name, Style::bold);
    print_report(out, report, options);
    ++counts[report.verdict()];
  }
  if (reports.size() > 1) {
    out.paragraph();
    print_verdict(out, overall_verdict(reports),
                  fmt::format("of {} deployments, {} passed, {} failed and {} could not be checked",
                              reports.size(), counts[Verdict::pass], counts[Verdict::fail],
                              counts[Verdict::unchecked]));
  }
  return out.text();
}

}  // namespace kvcontract
