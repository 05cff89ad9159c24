// The checks that every implementation makes before it touches a cache.
//
// Any arguments are acceptable. If the result is ok, every element that the operation addresses
// lies inside its buffer, no offset overflows, and no view that is written overlaps itself.
// Whether two different views overlap is the caller's concern.
#pragma once

#include "kernels/operations.h"
#include "kernels/status.h"

namespace kvcontract {

Status validate(const Attention& call);
Status validate(const Append& call);
Status validate(const CopyBlocks& call);
Status validate(const Roll& call);
Status validate(const Resize& call);
Status validate(const Merge& call);

}  // namespace kvcontract
