#include "reports/text_entry.h"

#include <fmt/core.h>

#include <algorithm>

#include "reports/excerpt.h"

namespace kvcontract {
namespace {

class DiagnosticPrinter {
 public:
  DiagnosticPrinter(Terminal& out, Style style, const std::vector<Label>& labels)
      : out_(out), style_(style) {
    for (const Label& label : labels) {
      if (label.origin.span)
        gutter_.resize(std::max(gutter_.size(), std::to_string(label.origin.span->line).size()),
                       ' ');
    }
  }

  void label(const Label& label) {
    const Origin& origin = label.origin;
    out_.put(gutter_).put("--> ", Style::blue).put(place_text(origin));
    if (!origin.span) {
      out_.line(label.text.empty() ? "" : ": " + label.text);
      return;
    }
    const Excerpt excerpt = excerpt_of(*origin.span);
    out_.line().line(gutter_ + " |", Style::blue);
    out_.put(fmt::format("{:>{}} | ", origin.span->line, gutter_.size()), Style::blue);
    out_.line(excerpt.before + excerpt.marked + excerpt.after);
    out_.put(gutter_ + " | ", Style::blue).put(std::string(width_of(excerpt.before), ' '));
    out_.line(std::string(std::max<std::size_t>(1, width_of(excerpt.marked)), '^') +
                  (label.text.empty() ? "" : ' ' + label.text),
              style_);
  }

  void remark(std::string_view kind, const std::string& text) {
    out_.put(gutter_ + " = ", Style::blue).put(kind, Style::bold).line(text);
  }

 private:
  Terminal& out_;
  Style style_;
  std::string gutter_ = " ";
};

Style style_of(const Entry& entry) {
  if (entry.stops_a_pass()) return Style::red;
  return entry.kind == Entry::Kind::warning ? Style::yellow : Style::blue;
}

void print_details(Terminal& out, const Entry& entry) {
  const std::vector<Label> labels = shown_labels(entry.finding);
  DiagnosticPrinter printer(out, style_of(entry), labels);
  for (const Label& label : labels) printer.label(label);
  for (const std::string& line : arithmetic_lines(entry.finding.arithmetic))
    printer.remark("", line);
  for (const auto& [heading, text] : remarks_of(entry.finding))
    printer.remark(heading + ": ", text);
}

}  // namespace

void print_entry(Terminal& out, const Entry& entry) {
  out.paragraph();
  out.put(entry.tag(), style_of(entry)).line(": " + entry.finding.message, Style::bold);
  print_details(out, entry);
}

std::string details_text(const Entry& entry) {
  Terminal out(false);
  print_details(out, entry);
  return out.text();
}

}  // namespace kvcontract
