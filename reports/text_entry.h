#pragma once

#include <string>

#include "reports/entries.h"
#include "reports/terminal.h"

namespace kvcontract {

// An entry as a compiler would show it: headline, source lines, arithmetic, notes and fix.
void print_entry(Terminal& out, const Entry& entry);

// The same without its headline, for a format that has its own. Whole lines, or nothing.
std::string details_text(const Entry& entry);

}  // namespace kvcontract
