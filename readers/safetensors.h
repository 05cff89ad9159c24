#pragma once

#include <string>

#include "core/evidence.h"
#include "readers/input.h"

namespace kvcontract {

// Reads the header of a safetensors file, never its weights.
Document read_safetensors(const Input& input);

// Reads `model.safetensors.index.json`: a document whose weights are all in its other parts.
// Other JSON, such as an index of pickled weights, comes back as plain JSON.
Document read_safetensors_index(const std::string& text, const std::string& path);

// The weight that {"dtype": "F16", "shape": [4, 8]} describes, named by the key of `origin`.
Weight described_weight(const Value& description, const Origin& origin);

}  // namespace kvcontract
