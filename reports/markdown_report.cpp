// For a job summary or a bug report. No line starts with a user's text.
#include <fmt/core.h>

#include "core/text.h"
#include "reports/formats.h"
#include "reports/markdown_text.h"
#include "reports/outline.h"
#include "reports/tables.h"
#include "reports/text_entry.h"

namespace kvcontract {
namespace {

// GitHub drops a job summary of more than 1 MiB.
constexpr std::size_t most_markdown_bytes = 900'000;

std::string markdown_table(const TextTable& table) {
  const std::vector<std::size_t> filled = table.filled_columns();
  const auto line = [&](const std::vector<std::string>& row) {
    std::string text = "|";
    for (const std::size_t column : filled) text += ' ' + markdown_cell(row[column]) + " |";
    return text + '\n';
  };
  std::string text;
  if (!table.title.empty())
    text = fmt::format("\n**{}**{}\n", table.title, markdown_inline(table.subtitle));
  if (!filled.empty()) {
    text += '\n' + line(table.columns) + '|';
    for (std::size_t column = 0; column < filled.size(); ++column) text += "---|";
    text += '\n';
    for (const auto& row : table.rows) text += line(row);
  }
  return table.footnote.empty() ? text : text + '\n' + markdown_inline(table.footnote) + '\n';
}

std::string markdown_entry(const Entry& entry) {
  const std::string details = details_text(entry);
  const std::string rule =
      entry.kind == Entry::Kind::obstacle ? "" : ' ' + markdown_code(entry.finding.rule);
  return fmt::format("\n**{}**{}: {}\n{}", entry.heading(), rule,
                     markdown_inline(entry.finding.message),
                     details.empty() ? "" : '\n' + markdown_block(details));
}

std::string markdown_asides(const Summary& summary) {
  std::string text;
  for (const auto& [heading, line] : summary.asides) {
    if (!heading.empty()) {
      text += fmt::format("\n- **{}**: ", heading);
    } else {
      text += text.ends_with(',') ? " " : "; ";
    }
    text += markdown_inline(line);
  }
  return text.empty() ? text : text + '\n';
}

std::string markdown_verdict(const Summary& summary) {
  if (!summary.verdict) return {};
  return fmt::format("\n**{}**: {}\n", to_string(*summary.verdict),
                     markdown_inline(summary.detail));
}

std::string markdown_section(const Section& section, bool with_tables) {
  const Report& report = *section.report;
  std::string text = report.name.empty() ? "" : "\n### " + markdown_code(report.name) + '\n';
  text += markdown_verdict(section.summary);
  for (const Entry& entry : section.entries) text += markdown_entry(entry);
  text += markdown_asides(section.summary);
  if (!with_tables) return text;
  for (const TextTable& table : needs_tables(report)) text += markdown_table(table);
  return text;
}

}  // namespace

std::string markdown_report(const std::vector<Report>& reports, const RenderOptions& options) {
  Outline outline = outline_of(reports, options.with_needs);
  std::string text = "## kvcontract\n";
  if (outline.is_matrix) {
    text += markdown_table(matrix_table(reports));
    std::erase_if(outline.sections, [](const Section& each) { return each.entries.empty(); });
  } else {
    text += markdown_verdict(outline.total) + markdown_asides(outline.total);
  }
  put_failures_first(outline);
  std::int64_t left_out = 0;
  for (const Section& section : outline.sections) {
    if (text.size() > most_markdown_bytes) {
      ++left_out;
    } else {
      text += markdown_section(section, options.with_needs && !outline.is_matrix);
    }
  }
  if (left_out == 0) return text;
  return text + fmt::format("\nThere is no room here for {}, which the other formats hold.\n",
                            counted(left_out, "more deployment"));
}

}  // namespace kvcontract
