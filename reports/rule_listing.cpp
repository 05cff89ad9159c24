#include "reports/rule_listing.h"

#include <fmt/core.h>

#include <utility>

#include "core/text.h"
#include "reports/json_writer.h"
#include "reports/markdown_text.h"
#include "reports/terminal.h"

namespace kvcontract {
namespace {

std::string meaning_text(const RuleEntry::Meaning& meaning) {
  if (meaning.contracts.empty()) return meaning.text;
  return fmt::format("{} ({})", meaning.text, join(meaning.contracts, ", "));
}

void print_rule(const RuleEntry& entry, Terminal& out) {
  const auto aside = [&](std::string_view heading, const std::string& text) {
    if (!text.empty()) out.put(fmt::format("  {:<9}", heading), Style::dim).line(text);
  };
  out.line(entry.id, Style::bold);
  const char* heading = "requires";
  for (const RuleEntry::Meaning& meaning : entry.meanings)
    aside(std::exchange(heading, ""), meaning_text(meaning));
  aside("example", entry.example);
  aside("fix", entry.fix);
}

}  // namespace

std::string rules_as_text(const std::vector<RuleEntry>& entries, bool colour) {
  Terminal out(colour);
  if (entries.size() == 1) {
    print_rule(entries[0], out);
    return out.text();
  }
  std::vector<std::vector<std::string>> rows;
  rows.reserve(entries.size());
  for (const RuleEntry& entry : entries) rows.push_back({entry.id, entry.meanings[0].text});
  out.table(rows);
  out.paragraph();
  out.line("`kvcontract rules ID` gives an example and the fix.", Style::dim);
  return out.text();
}

std::string rules_as_json(const std::vector<RuleEntry>& entries) {
  Value::List rules;
  for (const RuleEntry& entry : entries) {
    Value::List meanings;
    for (const auto& [text, contracts] : entry.meanings) {
      meanings.emplace_back(Value::Map{
          {"text", text}, {"contracts", Value::List(contracts.begin(), contracts.end())}});
    }
    rules.emplace_back(Value::Map{
        {"id", entry.id}, {"meanings", meanings}, {"example", entry.example}, {"fix", entry.fix}});
  }
  JsonWriter json;
  json.value(Value::Map{{"schema", json_schema}, {"rules", rules}});
  return json.text();
}

std::string rules_as_markdown(const std::vector<RuleEntry>& entries) {
  std::string page =
      "# Rules\n\n`kvcontract rules --format markdown` writes this page. A rule's id never "
      "changes. The contracts that\ndefine a rule are in parentheses; it also holds in those that "
      "extend them.\n\n| Rule | What must hold | Example | Fix |\n|---|---|---|---|\n";
  for (const RuleEntry& entry : entries) {
    std::vector<std::string> meanings;
    for (const RuleEntry::Meaning& meaning : entry.meanings)
      meanings.push_back(markdown_cell(meaning_text(meaning)));
    page +=
        fmt::format("| {} | {} | {} | {} |\n", markdown_cell('`' + entry.id + '`'),
                    join(meanings, "<br>"), markdown_cell(entry.example), markdown_cell(entry.fix));
  }
  return page;
}

}  // namespace kvcontract
