#include "reports/text_report.h"

#include <fmt/core.h>

#include "reports/formats.h"
#include "reports/tables.h"
#include "reports/text_entry.h"

namespace kvcontract {
namespace {

void print_matrix(Terminal& out, TextTable matrix) {
  matrix.rows.insert(matrix.rows.begin(), matrix.columns);
  out.table(matrix.rows, true);
  out.line().line(matrix.footnote + " Name one with --runtime for its findings.", Style::dim);
}

}  // namespace

void print_needs(Terminal& out, const Report& report) {
  for (const TextTable& table : needs_tables(report)) {
    out.paragraph();
    out.put(table.title, Style::bold).line(table.subtitle);
    out.table(table.rows, true);
    if (!table.footnote.empty()) out.line("  " + table.footnote);
  }
}

void print_summary(Terminal& out, const Summary& summary) {
  if (summary.verdict) out.paragraph();
  for (const auto& [heading, text] : summary.asides)
    out.put(fmt::format("{:<12} ", heading), Style::dim).line(text);
  if (!summary.verdict) return;
  constexpr Style styles[] = {Style::green, Style::red, Style::yellow};
  out.put(to_string(*summary.verdict), styles[static_cast<int>(*summary.verdict)])
      .line(": " + summary.detail);
}

void print_outline(Terminal& out, const Outline& outline, const std::vector<Report>& reports,
                   bool with_needs) {
  if (outline.is_matrix) return print_matrix(out, matrix_table(reports));
  for (const auto& [report, entries, summary] : outline.sections) {
    out.paragraph();
    if (!report->name.empty()) out.line("== " + report->name, Style::bold);
    if (with_needs) print_needs(out, *report);
    for (const Entry& entry : entries) print_entry(out, entry);
    print_summary(out, summary);
  }
  print_summary(out, outline.total);
}

std::string text_report(const std::vector<Report>& reports, const RenderOptions& options) {
  Terminal out(options.colour);
  print_outline(out, outline_of(reports, options.with_needs), reports, options.with_needs);
  return out.text();
}

}  // namespace kvcontract
