#pragma once

#include <vector>

#include "check/repair.h"

namespace kvcontract {

// The one finding for all that the first of `repairs` mends among `open`. The others are shown as
// what could be wrong instead. `applied` are the patches under which `open` were compared.
Finding finding_of(const std::vector<Repair>& repairs, const std::vector<const Comparison*>& open,
                   const Deployment& deployment, const std::vector<Patch>& applied);

}  // namespace kvcontract
