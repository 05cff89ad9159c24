#include <fmt/core.h>

#include "cli/command.h"
#include "core/lists.h"
#include "core/text.h"
#include "language/rulebook.h"
#include "reports/rule_listing.h"

namespace kvcontract {
namespace {

void require_rule(const std::string& id, const std::vector<std::string>& ids) {
  if (contains(ids, id)) return;
  const std::string hint = did_you_mean(id, ids);
  throw InputError({.flag = "rules " + id},
                   fmt::format("there is no such rule{}",
                               hint.empty() ? "; `kvcontract rules` lists them" : hint));
}

}  // namespace

Exit run_rules(const Arguments& arguments, const Console& console) {
  Library library(arguments.contract_folders);
  std::vector<std::string> ids = rule_ids(library);
  if (!arguments.name.empty()) {
    require_rule(arguments.name, ids);
    ids = {arguments.name};
  }
  const std::vector<RuleEntry> entries = rule_entries(library, ids);
  console.out << (arguments.format == "json"       ? rules_as_json(entries)
                  : arguments.format == "markdown" ? rules_as_markdown(entries)
                                                   : rules_as_text(entries, console.colour));
  return Exit::holds;
}

}  // namespace kvcontract
