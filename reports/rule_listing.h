#pragma once

#include <string>
#include <vector>

#include "core/rule_entry.h"

namespace kvcontract {

// One entry in full, or a line for each of several.
std::string rules_as_text(const std::vector<RuleEntry>& entries, bool colour);
std::string rules_as_json(const std::vector<RuleEntry>& entries);
// docs/rules.md is this.
std::string rules_as_markdown(const std::vector<RuleEntry>& entries);

}  // namespace kvcontract
