#pragma once

#include "core/evidence.h"
#include "readers/input.h"

namespace kvcontract {

// Reads the metadata and tensor table of a GGUF v2 or v3 file, of either byte order, and never its
// weights.
//
// Any bytes are acceptable: the result is a document or an InputError with the offset where
// reading stopped. Shapes come back outermost first, the reverse of the file's order. A tensor of
// a type that we do not know has its shape and no dtype.
//
// Runtimes may refuse what the format allows, so the keys also say what is stored in an unusual
// way: `gguf.byte_order` is "big", and `gguf.types.KEY` is the type of an integer that is no u32.
Document read_gguf(const Input& input);

}  // namespace kvcontract
