#include "reports/text_finding.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.h"
#include "reports/text_fuzz.h"

namespace kvcontract {
namespace {

// A module's lines run to thousands of bytes, and so does minified JSON.
constexpr std::size_t whole_line_bytes = 110;
constexpr std::size_t context_bytes = 36;
constexpr std::size_t most_marked_bytes = 60;

struct Excerpt {
  std::string before;
  std::string marked;
  std::string after;
};

Excerpt excerpt_of(const TextSpan& span) {
  const std::string& line = *span.line_text;
  const auto boundary = [&](std::size_t byte) {
    byte = std::min(byte, line.size());
    while (byte < line.size() && (line[byte] & 0xC0) == 0x80) ++byte;
    return byte;
  };
  const bool is_whole = line.size() <= whole_line_bytes;
  const std::size_t first = boundary(span.first_byte);
  const std::size_t end =
      boundary(first + (is_whole ? span.byte_count : std::min(span.byte_count, most_marked_bytes)));
  const std::size_t from = is_whole || first <= context_bytes ? 0 : boundary(first - context_bytes);
  const std::size_t to = is_whole ? line.size() : boundary(end + context_bytes / 2);
  Excerpt excerpt{(from > 0 ? "..." : "") + line.substr(from, first - from),
                  line.substr(first, end - first),
                  line.substr(end, to - end) + (to < line.size() ? "..." : "")};
  if (excerpt.after.ends_with('\r')) excerpt.after.pop_back();
  for (std::string* part : {&excerpt.before, &excerpt.marked, &excerpt.after}) {
    std::replace(part->begin(), part->end(), '\t', ' ');
  }
  return excerpt;
}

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

  void headline(const std::string& tag, const std::string& message) {
    out_.paragraph();
    out_.put(tag, style_).line(": " + message, Style::bold);
  }

  void label(const Label& label) {
    const Origin& origin = label.origin;
    out_.put(gutter_).put("--> ", Style::blue).put(origin.place());
    if (!origin.span) {
      if (origin.byte_offset && !origin.key.empty()) out_.put(", " + origin.key);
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
    if (!text.empty()) out_.put(gutter_ + " = ", Style::blue).put(kind, Style::bold).line(text);
  }

 private:
  Terminal& out_;
  Style style_;
  std::string gutter_ = " ";
};

std::string padded_left(const std::string& text, std::size_t width) {
  return std::string(width - std::min(width, width_of(text)), ' ') + text;
}

}  // namespace

std::vector<std::string> arithmetic_lines(const std::vector<Arithmetic>& arithmetic) {
  const auto total_of = [](const Arithmetic& row) { return to_string(Shape{row.product.size()}); };
  std::size_t verb_width = 0;
  std::size_t total_width = 0;
  std::vector<std::size_t> factor_widths;
  for (const Arithmetic& row : arithmetic) {
    verb_width = std::max(verb_width, row.verb.size());
    total_width = std::max(total_width, total_of(row).size());
    const std::vector<Factor>& factors = row.product.factors;
    if (factors.size() < 2) continue;
    factor_widths.resize(std::max(factor_widths.size(), factors.size()));
    for (std::size_t index = 0; index < factors.size(); ++index) {
      factor_widths[index] = std::max(factor_widths[index], width_of(to_string(factors[index])));
    }
  }
  std::vector<std::string> lines;
  for (const Arithmetic& row : arithmetic) {
    std::string line =
        fmt::format("{:<{}}  {:>{}}", row.verb, verb_width, total_of(row), total_width);
    const std::vector<Factor>& factors = row.product.factors;
    if (factors.size() == 1) line += to_string(factors[0]).substr(total_of(row).size());
    for (std::size_t index = 0; factors.size() > 1 && index < factors.size(); ++index) {
      line += (index == 0 ? " = " : " * ") +
              padded_left(to_string(factors[index]), factor_widths[index]);
    }
    if (row.origin && row.origin->span) {
      line += fmt::format("  ({}:{})", row.origin->file, row.origin->span->line);
    } else if (row.origin && !row.origin->file.empty()) {
      line += fmt::format("  ({})", row.origin->file);
    }
    lines.push_back(line);
  }
  return lines;
}

std::string cause_text(const Cause& cause) {
  const std::string hedge = cause.confidence == Confidence::certain  ? ""
                            : cause.confidence == Confidence::likely ? "most likely, "
                                                                     : "possibly, ";
  if (!cause.used.empty())
    return fmt::format("{}{} was used in place of {}", hedge, cause.used, cause.instead_of);
  return cause.factor.empty()
             ? ""
             : fmt::format("{}{} was applied once too often or too seldom", hedge, cause.factor);
}

void print_finding(Terminal& out, const Finding& finding) {
  std::vector<Label> labels;
  for (const Label& label : finding.labels) {
    const auto gives_place = [&](const Arithmetic& row) {
      return row.origin && row.origin->place() == label.origin.place();
    };
    if (labels.empty() ||
        std::none_of(finding.arithmetic.begin(), finding.arithmetic.end(), gives_place)) {
      labels.push_back(label);
    }
  }
  constexpr Style styles[] = {Style::red, Style::yellow, Style::blue};
  DiagnosticPrinter printer(out, styles[static_cast<int>(finding.severity)], labels);
  printer.headline(fmt::format("{}[{}]", to_string(finding.severity), finding.rule),
                   finding.message);
  for (const Label& label : labels) printer.label(label);
  for (const std::string& line : arithmetic_lines(finding.arithmetic)) printer.remark("", line);
  if (finding.failing_case.is_known()) printer.remark("case: ", case_text(finding.failing_case));
  for (const Cause& cause : finding.causes) printer.remark("cause: ", cause_text(cause));
  for (const std::string& note : finding.notes) printer.remark("note: ", note);
  printer.remark("help: ", finding.fix);
  printer.remark("replay: ", finding.replay);
}

void print_obstacle(Terminal& out, const Unchecked& obstacle) {
  const Label label{obstacle.origin.value_or(Origin{.rule = obstacle.subject}), ""};
  DiagnosticPrinter printer(out, Style::red, {label});
  printer.headline("cannot check", obstacle.reason);
  printer.label(label);
}

}  // namespace kvcontract
