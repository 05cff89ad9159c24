// The values that are worth trying for a key.
#pragma once

#include <vector>

#include "check/comparison.h"

namespace kvcontract {

enum class TrialKind {
  solved,   // from the two sides of a mismatch
  guessed,  // where rounding may hide the solution
};

// For each key that went into one of the clues, but for those in `applied`.
std::vector<Patch> trial_patches(TrialKind kind, const std::vector<const Comparison*>& clues,
                                 const std::vector<Patch>& applied, const Contract& runtime);

}  // namespace kvcontract
