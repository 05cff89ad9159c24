// What a runtime needs for a model: its tensors, and the memory that they take.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "core/report.h"
#include "language/runtime_scope.h"

namespace kvcontract {

std::vector<ExpectedTensor> expected_tensors(RuntimeScope& runtime);

// An unstated dtype is taken to be that of the weights, and an unstated batch to be one sequence.
// Empty if the bytes of a token cannot be told.
std::optional<CacheMemory> cache_memory(RuntimeScope& runtime);
// What the contract gives for shorter contexts than that of `stated`, and for that one.
std::map<std::int64_t, std::int64_t> memory_by_context(RuntimeScope& runtime, const Model& model,
                                                       const CacheMemory& stated);

// The uniform model that a runtime's files and the settings describe, where no model was given.
std::optional<Model> stated_model(RuntimeScope& runtime);

}  // namespace kvcontract
