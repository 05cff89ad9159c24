#pragma once

#include <string_view>

#include "core/evidence.h"
#include "readers/input.h"

namespace kvcontract {

// Reads the named parameters and public functions of an MLIR module, printed one operation to a
// line as MLIR's own printer does.
//
// In the torch form a function's types are in its signature. In the lowered forms its operands are
// opaque buffers, and their types are taken from the imports and assertions in its body; an operand
// that the body never uses has no shape.
Document read_mlir(const Input& input);

// Whether a file that starts with `head` is MLIR text.
bool looks_like_mlir(std::string_view head);

}  // namespace kvcontract
