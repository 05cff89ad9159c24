// What a runtime needs for a model: its tensors.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/report.h"
#include "language/runtime_scope.h"

namespace kvcontract {

// The index's value if the case under way depends on it, and otherwise all its values.
std::vector<std::int64_t> covered_indices(Scope& scope, std::string_view index);

std::vector<ExpectedTensor> expected_tensors(RuntimeScope& runtime);

// The uniform model that a runtime's files and the settings describe, where no model was given.
std::optional<Model> stated_model(RuntimeScope& runtime);

}  // namespace kvcontract
