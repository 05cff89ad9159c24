#include <fmt/core.h>

#include "cli/command.h"
#include "core/text.h"
#include "language/rulebook.h"
#include "reports/rule_listing.h"

namespace kvcontract {
namespace {

RuleEntry entry_of(const std::string& id, const std::vector<RuleEntry>& entries) {
  std::vector<std::string> ids;
  for (const RuleEntry& entry : entries) {
    if (entry.id == id) return entry;
    ids.push_back(entry.id);
  }
  const std::string hint = did_you_mean(id, ids);
  throw InputError({.flag = "rules " + id},
                   fmt::format("there is no such rule{}",
                               hint.empty() ? "; `kvcontract rules` lists them" : hint));
}

}  // namespace

Exit run_rules(const Arguments& arguments, const Console& console) {
  Library library(arguments.contract_folders);
  std::vector<RuleEntry> entries = rule_entries(library);
  if (!arguments.name.empty()) entries = {entry_of(arguments.name, entries)};
  console.out << (arguments.format == "json"       ? rules_as_json(entries)
                  : arguments.format == "markdown" ? rules_as_markdown(entries)
                                                   : rules_as_text(entries, console.colour));
  return Exit::holds;
}

}  // namespace kvcontract
