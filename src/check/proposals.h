// The nearest settings under which a broken rule holds.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "check/comparison.h"
#include "resolve/deployment.h"

namespace kvcontract {

struct Proposal {
  std::string text;              // "use tensor_parallel 2 or 4"; empty if nothing near works
  std::set<std::string> mended;  // ids of the comparisons that its first value mends
};

// Each value that is proposed has been checked against every other rule.
Proposal propose_settings(const Deployment& deployment, const std::vector<Patch>& patches,
                          const Comparisons& current, const Comparison& broken);

}  // namespace kvcontract
