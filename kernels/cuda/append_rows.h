// Append, with a warp for each KV head of each token. It stores the same bits as the reference.
#pragma once

#include "kernels/cuda/launches.h"
#include "kernels/cuda/simt.h"

namespace kvcontract::cuda {

KVCONTRACT_DEVICE void append_row(Element element, const CachePart& part, CacheRow row,
                                  const Activations& source, std::int64_t token) {
  float scale = part.scales.per_tensor;
  if (!part.scales.per_token.empty()) {
    float largest = 0;
    for (std::int64_t channel = lane_index(); channel < part.length; channel += warp_lanes) {
      largest = fmaxf(largest, fabsf(source.load(token, row.kv_head, channel)));
    }
    scale = token_scale(element, largest_among<warp_lanes>(largest));
    if (lane_index() == 0) part.scales.per_token[part.scales.index(row)] = scale;
  }
  for (std::int64_t channel = lane_index(); channel < part.length; channel += warp_lanes) {
    store_element(element, part.data, part.index(row, channel),
                  source.load(token, row.kv_head, channel) / scale);
  }
}

KVCONTRACT_DEVICE void run(const AppendRows& kernel) {
  const Append& call = kernel.call;
  const Cache& cache = call.cache;
  const std::int64_t token = warp_in_grid() / cache.kv_heads;
  if (token >= std::ssize(call.slots) || call.slots[token] == padding_slot) return;
  const CacheRow row{call.slots[token] / cache.block_size, call.slots[token] % cache.block_size,
                     warp_in_grid() % cache.kv_heads};
  append_row(cache.element, cache.key, row, call.key, token);
  if (!cache.latent) append_row(cache.element, cache.value, row, call.value, token);
}

}  // namespace kvcontract::cuda
