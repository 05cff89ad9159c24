#pragma once

#include <vector>

#include "reports/entries.h"

namespace kvcontract {

// What a run of `fuzz` tested and reached.
std::vector<Remark> fuzz_lines(const Report& report);

}  // namespace kvcontract
