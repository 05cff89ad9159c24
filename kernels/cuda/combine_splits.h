// The end of attention: a row's splits and its sink become its output and log-sum-exp.
#pragma once

#include "kernels/cuda/rows.h"

namespace kvcontract::cuda {

KVCONTRACT_DEVICE void run(const CombineSplits& kernel) {
  const Attention& call = kernel.call;
  const std::int64_t tile_index = warp_in_grid() / kernel.most_rows;
  const auto row_index = static_cast<int>(warp_in_grid() % kernel.most_rows);
  if (tile_index >= std::ssize(kernel.tiles)) return;
  const SplitTile parts = kernel.tiles[tile_index];
  if (row_index >= parts.tile.rows) return;

  const QueryRow row = row_of(call, parts.tile, row_index);
  const auto partial_of = [&](std::int64_t split) {
    return parts.first_partial + split * parts.tile.rows + row_index;
  };
  const float sink = call.sinks.empty() ? -INFINITY : call.sinks[row.query_head];
  float largest = sink;
  for (int split = 0; split < parts.splits; ++split) {
    largest = fmaxf(largest, kernel.partials.softmaxes[partial_of(split)].largest_logit);
  }

  constexpr std::int64_t at_once = 4;  // channels of a lane, so that several loads are in flight
  const std::int64_t length = call.cache.value.length;
  for (std::int64_t first = lane_index(); first < length; first += at_once * warp_lanes) {
    float total = weight_of(sink, largest);
    float sums[at_once] = {};
    for (int split = 0; split < parts.splits; ++split) {
      const Softmax softmax = kernel.partials.softmaxes[partial_of(split)];
      const float* values = kernel.partials.weighted_values + partial_of(split) * length;
      const float weight = weight_of(softmax.largest_logit, largest);
      total += weight * softmax.total_weight;
      KVCONTRACT_UNROLL
      for (std::int64_t index = 0; index < at_once; ++index) {
        const std::int64_t channel = first + index * warp_lanes;
        if (channel < length) sums[index] += weight * values[channel];
      }
    }
    KVCONTRACT_UNROLL
    for (std::int64_t index = 0; index < at_once; ++index) {
      const std::int64_t channel = first + index * warp_lanes;
      if (channel >= length) continue;
      call.output.store(row.query, row.query_head, channel, total == 0 ? 0 : sums[index] / total);
    }
    if (first == 0 && !call.log_sum_exp.empty()) {
      call.log_sum_exp[row.query * call.query_heads + row.query_head] = largest + logf(total);
    }
  }
}

}  // namespace kvcontract::cuda
