#include "project/waivers.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.h"
#include "language/command_line_rules.h"

namespace kvcontract {
namespace {

// A flag may be named without its dashes, and a file, with all in it, by the end of its path.
bool names(const std::string& waiver, const Unchecked& item) {
  const auto is_path = [&](const std::string& path) {
    return path == waiver || path.ends_with('/' + waiver);
  };
  return bare_name(waiver) == bare_name(item.subject) || is_path(item.subject) ||
         is_path(item.within);
}

// Returns whether the report needed it.
bool waive(const std::string& rule, const std::string& reason, Report& report) {
  bool needed = false;
  for (Finding& finding : report.findings) {
    if (finding.rule != rule || finding.severity == Severity::note) continue;
    finding.severity = Severity::note;
    finding.waiver = reason;
    needed = true;
  }
  for (Unchecked& item : report.unchecked) {
    const bool is_waivable = item.kind == Unchecked::Kind::open || item.is_unmodelled;
    if (!is_waivable || !names(rule, item)) continue;
    item.kind = Unchecked::Kind::skipped;
    item.reason = "not checked, and waived: " + reason;
    needed = true;
  }
  return needed;
}

Finding unused_waiver(const std::string& rule, const Value& reason, std::span<Report> reports) {
  std::vector<std::string> broken;
  for (const Report& report : reports) {
    for (const Finding& finding : report.findings) broken.push_back(finding.rule);
  }
  return {.rule = "unused-waiver",
          .severity = Severity::warning,
          .message = fmt::format("`{}` is waived, but nothing breaks it{}", rule,
                                 did_you_mean(rule, broken)),
          .labels = {{*reason.origin(), ""}},
          .fix = {"remove the waiver, so that it cannot hide a new fault"}};
}

}  // namespace

void apply_waivers(const Value::Map& waivers, std::span<Report> reports) {
  std::vector<Finding> unused;
  for (const auto& [rule, reason] : waivers) {
    bool needed = false;
    for (Report& report : reports) needed = waive(rule, reason.text(), report) || needed;
    if (!needed) unused.push_back(unused_waiver(rule, reason, reports));
  }
  const auto is_blocked = [](const Report& each) {
    return each.count(Unchecked::Kind::blocking) > 0;
  };
  if (std::ranges::any_of(reports, is_blocked)) unused.clear();
  reports[0].findings.insert(reports[0].findings.end(), unused.begin(), unused.end());
  for (Report& report : reports) sort_by_severity(report.findings);
}

}  // namespace kvcontract
