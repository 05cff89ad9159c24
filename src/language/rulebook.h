// What each rule id stands for. A contract says that of its own rules, and contracts/rules/ of
// those that the program raises. `kvcontract rules`, SARIF and docs/rules.md come from here.
#pragma once

#include <vector>

#include "core/rule_entry.h"
#include "language/library.h"

namespace kvcontract {

inline constexpr std::string_view unstated_meaning = "Its contract does not say.";

// In order of id. A rule without examples or `help` shows its `message` or `fix` as it is written.
std::vector<RuleEntry> rule_entries(const Library& library);
// The same for these ids alone, so that no other rule's example is run.
std::vector<RuleEntry> rule_entries(const Library& library, const std::vector<std::string>& ids);
std::vector<std::string> rule_ids(const Library& library);

}  // namespace kvcontract
