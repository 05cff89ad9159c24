#pragma once

#include <vector>

#include "check/compare.h"

namespace kvcontract {

struct Explanation {
  std::vector<Finding> findings;
  Overlay runtime_repairs;  // to the runtime's own files and flags
};

// Turns mismatches into findings, one for each mistake.
Explanation explain_mismatches(const Checked& checked);

}  // namespace kvcontract
