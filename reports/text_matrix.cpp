#include "reports/text_matrix.h"

#include <fmt/core.h>

#include "core/text.h"

namespace kvcontract {
namespace {

std::string degrees_text(const Report& report) {
  if (!report.tensor_parallel_degrees) return "-";
  std::vector<std::string> degrees;
  for (const std::int64_t degree : *report.tensor_parallel_degrees)
    degrees.push_back(std::to_string(degree));
  if (degrees.size() > 10)
    degrees = {fmt::format("{} ... {}", join({degrees.begin(), degrees.begin() + 8}, " "),
                           degrees.back())};
  return degrees.empty() ? "none" : join(degrees, " ");
}

std::string reason_text(const Report& report) {
  if (!report.findings.empty() && report.findings[0].severity == Severity::error)
    return report.findings[0].message;
  for (const Unchecked& item : report.unchecked) {
    if (item.kind == Unchecked::Kind::blocking) return item.reason;
  }
  std::vector<std::string> counts;
  if (report.count(Severity::warning) > 0)
    counts.push_back(counted(report.count(Severity::warning), "warning"));
  if (report.count(Unchecked::Kind::open) > 0)
    counts.push_back(fmt::format("{} not checked", report.count(Unchecked::Kind::open)));
  return join(counts, ", ");
}

}  // namespace

void print_matrix(Terminal& out, const std::vector<Report>& reports) {
  std::vector<std::vector<std::string>> rows = {
      {"runtime", "release", "fits", "tensor_parallel", "each token", ""}};
  for (const Report& report : reports) {
    constexpr const char* answers[] = {"yes", "no", "?"};
    rows.push_back({report.name, report.runtime_version,
                    answers[static_cast<int>(report.verdict())], degrees_text(report),
                    report.memory
                        ? binary_size(report.memory->bytes_per_token) + ' ' + report.memory->dtype
                        : "?",
                    reason_text(report)});
  }
  out.table(rows, true);
  out.line().line("Each runtime is at its defaults. Name one with --runtime for its findings.",
                  Style::dim);
}

}  // namespace kvcontract
