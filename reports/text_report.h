// The parts of the text report, for formats that carry some of it.
#pragma once

#include "reports/outline.h"
#include "reports/terminal.h"

namespace kvcontract {

void print_needs(Terminal& out, const Report& report);
void print_summary(Terminal& out, const Summary& summary);
void print_outline(Terminal& out, const Outline& outline, const std::vector<Report>& reports,
                   bool with_needs);

}  // namespace kvcontract
