// Small cache managers that move every token with an implementation's kernels.
#pragma once

#include "kernels/implementation.h"

namespace kvcontract {

// `kernels`, with two classes of cache: a paged one, with reference counts and copy-on-write, and a
// contiguous one. The reference stands in for any operation that it lacks.
Implementation with_block_managers(Implementation kernels);

}  // namespace kvcontract
