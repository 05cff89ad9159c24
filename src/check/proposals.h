// The nearest settings under which a broken rule holds.
#pragma once

#include <set>
#include <string>

#include "check/compare.h"

namespace kvcontract {

struct Proposal {
  Fix fix;  // "use tensor_parallel 2 or 4"; it has no choices if nothing near works
  std::set<std::string> mended;  // ids of the comparisons that its first choice mends
};

// Each value that is proposed has been checked against every other rule.
Proposal propose_settings(const Checked& current, const Mismatch& broken);

}  // namespace kvcontract
