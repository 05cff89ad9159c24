#pragma once

#include <vector>

#include "check/comparison.h"
#include "resolve/deployment.h"

namespace kvcontract {

struct Explanation {
  std::vector<Finding> findings;
  std::vector<Patch> runtime_repairs;  // to the runtime's own files and flags
};

// Turns mismatches into findings, one for each mistake.
Explanation explain_mismatches(const Deployment& deployment, const Comparisons& comparisons);

}  // namespace kvcontract
