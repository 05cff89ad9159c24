// A contract says what its rules mean. The TOML files here do so for the program's own, and add an
// example and a fix to all. `kvcontract rules`, SARIF and docs/rules.md come from them.
#pragma once

#include <vector>

#include "core/rule_entry.h"
#include "language/library.h"

namespace kvcontract {

inline constexpr std::string_view unstated_meaning = "Its contract does not say.";

// In order of id. A rule of the user's shows its `message` and `fix` as they are written.
std::vector<RuleEntry> rule_entries(const Library& library);

}  // namespace kvcontract
