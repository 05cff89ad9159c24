#pragma once

#include "kernels/implementation.h"

namespace kvcontract {

// Every operation as plain float32 loops, written to be read.
Implementation reference_implementation();

}  // namespace kvcontract
