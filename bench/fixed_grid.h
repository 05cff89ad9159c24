#pragma once

#include "kernels/implementation.h"

namespace kvcontract {

// Tests a kernel as serving projects usually do: a grid of common sizes, dtypes and features,
// normally distributed inputs, one seed, and a fixed tolerance against a reference.
bool passes_fixed_grid(const Implementation& implementation);

}  // namespace kvcontract
