#pragma once

#include <string>

#include "core/evidence.h"
#include "readers/input.h"

namespace kvcontract {

// Reads the header of a safetensors file, never its weights.
Document read_safetensors(const Input& input);

// Reads `model.safetensors.index.json`: a document whose weights are all in its other parts.
// An index of pickled weights comes back as plain JSON.
Document read_safetensors_index(const std::string& text, const std::string& path);

// The sizes in a JSON list. Throws InputError unless they are a shape whose product fits.
Shape parse_shape(const Value& list, const Origin& owner);

}  // namespace kvcontract
