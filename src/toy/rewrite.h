// Edits to a config's keys. A map or list keeps its origin through them, and is known by it.
#pragma once

#include <cstdint>
#include <vector>

#include "language/evaluation.h"
#include "language/recognition.h"

namespace kvcontract {

// The model's file with the patches, the recipe's additions, and `layer_count` entries in whatever
// has one for each of its `source_layer_count` layers.
Value resized(const RecognisedModel& model, const Dialect& dialect,
              const std::vector<Patch>& patches, std::int64_t source_layer_count,
              std::int64_t layer_count);

// `file` with the recipe's other keys made to fit `sizes`, but for those that were patched.
Value fitted_to(const Value& file, const std::vector<Patch>& patches,
                const Value::Map& source_sizes, const Value::Map& sizes);

// How many layers it takes to see each entry of the file's lists of layer types.
std::int64_t layers_showing_every_type(const Value& file, std::int64_t layer_count);

}  // namespace kvcontract
