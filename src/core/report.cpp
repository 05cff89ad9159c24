#include "core/report.h"

#include <algorithm>
#include <array>

namespace kvcontract {

std::string_view to_string(Verdict verdict) {
  return std::array{"pass", "fail", "unchecked"}[static_cast<std::size_t>(verdict)];
}

std::string_view to_string(Severity severity) {
  return std::array{"error", "unchecked", "warning", "note"}[static_cast<std::size_t>(severity)];
}

std::string_view to_string(Confidence confidence) {
  return std::array{"certain", "likely", "possible"}[static_cast<std::size_t>(confidence)];
}

std::string_view to_string(Unchecked::Kind kind) {
  return std::array{"skipped", "open", "blocking"}[static_cast<std::size_t>(kind)];
}

Unchecked blocked_by(const InputError& error) {
  const Origin& origin = error.origin();
  return {.kind = Unchecked::Kind::blocking,
          .subject = origin.file.empty() ? origin.place() : origin.file,
          .reason = error.what(),
          .origin = origin};
}

Unchecked unmodelled(const std::string& subject, const std::string& reason,
                     const std::optional<Origin>& origin) {
  return {Unchecked::Kind::blocking, subject, reason, origin, true};
}

void sort_by_severity(std::vector<Finding>& findings) {
  std::stable_sort(findings.begin(), findings.end(),
                   [](const Finding& a, const Finding& b) { return a.severity < b.severity; });
}

std::int64_t Report::count(Severity severity) const {
  return std::count_if(findings.begin(), findings.end(),
                       [&](const Finding& finding) { return finding.severity == severity; });
}

std::int64_t Report::count(Unchecked::Kind kind) const {
  return std::count_if(unchecked.begin(), unchecked.end(),
                       [&](const Unchecked& item) { return item.kind == kind; });
}

Verdict Report::verdict() const {
  if (count(Severity::error) > 0) return Verdict::fail;
  if (count(Unchecked::Kind::blocking) > 0 || compared.empty()) return Verdict::unchecked;
  if (strict && count(Severity::warning) + count(Unchecked::Kind::open) > 0) return Verdict::fail;
  return Verdict::pass;
}

Verdict overall_verdict(const std::vector<Report>& reports) {
  Verdict overall = reports.empty() ? Verdict::unchecked : Verdict::pass;
  for (const Report& report : reports) {
    if (report.verdict() == Verdict::fail) return Verdict::fail;
    if (report.verdict() == Verdict::unchecked) overall = Verdict::unchecked;
  }
  return overall;
}

}  // namespace kvcontract
