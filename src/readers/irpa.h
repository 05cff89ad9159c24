#pragma once

#include "core/evidence.h"
#include "readers/input.h"

namespace kvcontract {

// Reads the entry table of an IREE parameter archive, never its weights. The keys are those of the
// archive's dataset entry, if it has one. The rank files of a sharded archive are its other parts.
Document read_irpa(const Input& input);

}  // namespace kvcontract
