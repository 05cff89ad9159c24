// Attention as production kernels arrange it, in tiles and splits with an online softmax, and with
// a known mistake if one is asked for. Where the mistake would take it outside a buffer, the call
// fails instead.
#pragma once

#include <cstdint>
#include <string_view>

#include "kernels/implementation.h"
#include "properties/mistakes/mistakes.h"

namespace kvcontract {

// Choices that change a kernel's rounding, and leave it sound.
struct Design {
  std::string_view name = "tiled";
  std::int64_t tile_tokens = 16;
  std::int64_t split_tokens = 64;  // a multiple of the tile
  bool newest_first = false;
  bool base_two = false;  // exp2 of logits times log2(e)
  // To the query's dtype: the weights, each split's output, and 8-bit elements once scaled.
  bool rounds = false;
  Precision precision = Precision::f32;
};

Implementation imitation(Mistake mistake, const Design& design = {});

}  // namespace kvcontract
