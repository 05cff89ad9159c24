// Workflow commands, which GitHub Actions turns into annotations, and then the closing lines as
// text.
#include <fmt/core.h>

#include "core/text.h"
#include "core/utf8.h"
#include "reports/anchors.h"
#include "reports/text_entry.h"
#include "reports/text_report.h"

namespace kvcontract {
namespace {

std::string command_text(std::string_view text, std::string_view reserved) {
  std::string escaped;
  for (const char c : text) {
    const bool is_reserved = reserved.find(c) != std::string_view::npos;
    escaped += is_reserved ? fmt::format("%{:02X}", static_cast<int>(c)) : std::string(1, c);
  }
  return escaped;
}

std::string annotation(const Entry& entry, const Report& report, const RenderOptions& options) {
  std::vector<std::string> properties;
  const auto add = [&](const char* name, const auto& value) {
    properties.push_back(name + command_text(printable(fmt::format("={}", value)), "%:,"));
  };
  if (const auto anchor = anchor_of(entry, report)) {
    add("file", source_path(anchor->file, options).string());
    if (anchor->span) {
      add("line", anchor->span->line);
      add("col", anchor->span->column());
      add("endColumn", end_column(*anchor->span));
    }
  }
  add("title", "kvcontract " + entry.tag());
  std::string text = named_message(entry, report) + '\n' + details_text(entry);
  text.pop_back();
  const char* level = entry.stops_a_pass()                 ? "error"
                      : entry.kind == Entry::Kind::warning ? "warning"
                                                           : "notice";
  return fmt::format("::{} {}::{}\n", level, join(properties, ","), command_text(text, "%\n"));
}

}  // namespace

std::string github_report(const std::vector<Report>& reports, const RenderOptions& options) {
  Outline outline = outline_of(reports, options.with_needs);
  // GitHub shows only the first few annotations, so failures come first.
  std::string failures;
  std::string others;
  for (Section& section : outline.sections) {
    for (const Entry& entry : section.entries)
      (entry.stops_a_pass() ? failures : others) += annotation(entry, *section.report, options);
    section.entries.clear();
  }
  std::erase_if(outline.sections, [](const Section& section) {
    return !section.summary.verdict && section.summary.asides.empty();
  });
  Terminal rest(false);
  print_outline(rest, outline, reports, options.with_needs);
  return failures + others + rest.text();
}

}  // namespace kvcontract
