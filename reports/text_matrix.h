#pragma once

#include <vector>

#include "core/report.h"
#include "reports/terminal.h"

namespace kvcontract {

// One line for each runtime.
void print_matrix(Terminal& out, const std::vector<Report>& reports);

}  // namespace kvcontract
