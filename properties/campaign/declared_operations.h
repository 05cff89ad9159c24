#pragma once

#include <vector>

#include "core/report.h"
#include "resolve/resolved.h"

namespace kvcontract {

// Runs each operation of the contract on small numbered tensors, along the axis that the runtime's
// code uses, and compares the contents with what is meant. Adds the smallest failure of each.
//
// `roll` drops the oldest entries. `chunk` and `join` must undo each other. Any other operation
// takes the first entries. A round trip must restore each entry of a row to within its bound.
// Returns how many cases were tried.
std::int64_t run_declared_operations(const Deployment& deployment, Report& report);

}  // namespace kvcontract
