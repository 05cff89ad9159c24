#pragma once

#include <string>
#include <vector>

#include "core/report.h"
#include "reports/terminal.h"

namespace kvcontract {

// A finding as a compiler would show it: headline, source lines, arithmetic, notes and fix.
void print_finding(Terminal& out, const Finding& finding);
// Something that stopped the check, in the same manner.
void print_obstacle(Terminal& out, const Unchecked& obstacle);

// "accepts    1048576 = 32 layers * 2 * ...", with the columns of the lines aligned.
std::vector<std::string> arithmetic_lines(const std::vector<Arithmetic>& arithmetic);

// "attention_head_count was used in place of attention_head_count_kv". Empty for a constraint,
// which a finding's message has already said.
std::string cause_text(const Cause& cause);

}  // namespace kvcontract
