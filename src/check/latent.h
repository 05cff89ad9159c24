#pragma once

#include <vector>

#include "core/finding.h"
#include "resolve/resolved.h"

namespace kvcontract {

// Searches the settings that nothing fixes for those that pass all the runtime's own assertions and
// break a rule that it relies on. Gives a warning for each such rule, with the smallest found.
std::vector<Finding> latent_faults(const Resolved& resolved);

}  // namespace kvcontract
