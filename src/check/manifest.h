// A checkpoint against its manifest.
#pragma once

#include "check/compare.h"

namespace kvcontract {

// `stored` must have a checkpoint.
void compare_checkpoint(FamilyScope& family, const StoredWeights& stored, const LayerSample& sample,
                        Comparisons& out);

// The stated layers against those that have weights, of which there must be one.
void compare_layer_count(Scope& scope, const StoredWeights& stored, Comparisons& out);

}  // namespace kvcontract
