// What a coverage-guided run of kernels needs from the program that it is linked into.
#pragma once

#include <vector>

#include "kernels/implementation.h"
#include "properties/cases/space.h"

namespace kvcontract {

struct FuzzedKernels {
  std::vector<Implementation> implementations;  // each is given every case
  Space space;                                  // its operation is set to the target's
};

// Define this once. It is called at start-up.
FuzzedKernels fuzzed_kernels();

}  // namespace kvcontract
