#pragma once

#include "core/report.h"
#include "reports/terminal.h"

namespace kvcontract {

// The model, the runtime's tensors and the memory that they take.
void print_needs(Terminal& out, const Report& report);

}  // namespace kvcontract
