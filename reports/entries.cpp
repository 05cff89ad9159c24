#include "reports/entries.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "core/text.h"
#include "reports/groups.h"
#include "reports/terminal.h"

namespace kvcontract {
namespace {

std::string padded_left(const std::string& text, std::size_t width) {
  return std::string(width - std::min(width, width_of(text)), ' ') + text;
}

// Empty for a constraint, which a finding's message has already said.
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

std::string case_text(const Value& failing_case) {
  std::vector<std::string> items;
  for (const auto& [name, value] : failing_case.map()) {
    // The headline and the notes say these.
    if (name != "operation" && name != "steps" && !name.starts_with("wrong_"))
      items.push_back(name + ' ' + value.plain());
  }
  return join(items, ", ");
}

Entry entry_for(const Finding& finding, bool strict) {
  constexpr Entry::Kind kinds[] = {Entry::Kind::error, Entry::Kind::obstacle, Entry::Kind::warning,
                                   Entry::Kind::note};
  Entry entry{kinds[static_cast<int>(finding.severity)], finding};
  if (entry.kind == Entry::Kind::note && !finding.waiver.empty()) entry.kind = Entry::Kind::waived;
  if (entry.kind == Entry::Kind::warning && strict) {
    entry.kind = Entry::Kind::error;
    entry.finding.notes.emplace_back("this is a warning, which --strict does not allow");
  }
  return entry;
}

Entry obstacle_entry(const std::string& reason, const std::vector<Label>& labels) {
  return {Entry::Kind::obstacle,
          {.rule = std::string(obstacle_rule), .message = reason, .labels = labels}};
}

std::string toml_key(const std::string& name) {
  const bool is_bare = std::ranges::all_of(
      name, [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_'; });
  return is_bare && !name.starts_with('-') ? name : '"' + with_escapes(name, "\"\\") + '"';
}

Entry open_entry(const std::string& line, bool strict) {
  Finding finding{.rule = std::string(open_rule), .message = line};
  if (strict) finding.notes = {"this was not checked, which --strict does not allow"};
  return {strict ? Entry::Kind::error : Entry::Kind::open, finding};
}

}  // namespace

std::string_view Entry::heading() const {
  return std::array{
      "error", "cannot check", "warning", "note", "waived", "not checked"}[static_cast<std::size_t>(
      kind)];
}

std::string Entry::tag() const {
  if (kind == Kind::obstacle || kind == Kind::open) return std::string(heading());
  return fmt::format("{}[{}]", heading(), finding.rule);
}

std::vector<Entry> entries_of(const Report& report) {
  std::vector<Entry> entries;
  for (const Finding& finding : report.findings)
    entries.push_back(entry_for(finding, report.strict));
  for (const Unchecked& item : report.unchecked) {
    if (item.kind != Unchecked::Kind::blocking) continue;
    entries.push_back(
        obstacle_entry(item.reason, {{item.origin.value_or(Origin{.rule = item.subject}), ""}}));
    if (item.is_unmodelled) {
      entries.back().finding.fix.text =
          fmt::format("to accept this unchecked, give kvcontract.toml waive.{} = \"the reason\"",
                      toml_key(item.subject));
    }
  }
  if (report.verdict() == Verdict::unchecked && report.count(Unchecked::Kind::blocking) == 0)
    entries.push_back(obstacle_entry("nothing was compared", {}));
  for (const std::string& line : unchecked_lines(report, Unchecked::Kind::open))
    entries.push_back(open_entry(line, report.strict));
  return entries;
}

std::vector<std::string> unchecked_lines(const Report& report, Unchecked::Kind kind) {
  Groups by_reason;
  for (const Unchecked& item : report.unchecked) {
    if (item.kind == kind) by_reason.add(item.reason, item.subject);
  }
  std::vector<std::string> lines;
  for (const auto& [reason, subjects] : by_reason.all)
    lines.push_back(fmt::format("{} ({})", listed(subjects, "and", 8), reason));
  return lines;
}

std::vector<Remark> remarks_of(const Finding& finding) {
  std::vector<Remark> remarks;
  const auto add = [&](const char* heading, const std::string& text) {
    if (!text.empty()) remarks.push_back({heading, text});
  };
  if (finding.failing_case.is_known()) add("case", case_text(finding.failing_case));
  for (const Cause& cause : finding.causes) add("cause", cause_text(cause));
  for (const std::string& note : finding.notes) add("note", note);
  add("help", finding.fix.text);
  add("replay", finding.replay);
  add("waiver", finding.waiver);
  return remarks;
}

std::vector<Label> shown_labels(const Finding& finding) {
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
  return labels;
}

std::string place_text(const Origin& origin) {
  const bool needs_key = !origin.span && origin.byte_offset && !origin.key.empty();
  return origin.place() + (needs_key ? ", " + origin.key : "");
}

std::string place_text(const Arithmetic& row) {
  return row.origin ? row.origin->file_and_line() : "";
}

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
    if (const std::string place = place_text(row); !place.empty()) line += "  (" + place + ')';
    lines.push_back(line);
  }
  return lines;
}

}  // namespace kvcontract
