// What the attention kernels share: where a tile's rows and a task's tokens are, and the softmax.
#pragma once

#include <algorithm>
#include <climits>
#include <cmath>

#include "kernels/cuda/launches.h"
#include "kernels/cuda/simt.h"

namespace kvcontract::cuda {

struct QueryRow {
  std::int64_t query;  // in the batch
  std::int64_t query_head;
  int position;
};

KVCONTRACT_DEVICE QueryRow row_of(const Attention& call, const QueryTile& tile, int row) {
  const std::int64_t group_size = call.query_heads / call.cache.kv_heads;
  const std::int64_t query = (tile.first_row + row) / group_size;
  return {tile.first_query + query, tile.kv_head * group_size + (tile.first_row + row) % group_size,
          tile.first_position + static_cast<int>(query)};
}

// Where the task's token `step` is. Steps past its end repeat its last token, so that a kernel can
// load whole tiles with no branch, and still never touch memory that the call does not address.
KVCONTRACT_DEVICE CacheRow locate(const Attention& call, const Task& task, int step) {
  // Attention::locate divides in 64 bits, which a GPU does in a subroutine.
  const auto token = static_cast<unsigned>(task.first_token + std::min(step, task.tokens - 1));
  const auto block_size =
      static_cast<unsigned>(std::min<std::int64_t>(call.cache.block_size, INT_MAX));
  // Extending its sign would make the warp wait for this load here, and not where it is used.
  const auto block = static_cast<unsigned>(
      call.block_table[task.tile.sequence * call.table_width + token / block_size]);
  return {block, token % block_size, task.tile.kv_head};
}

KVCONTRACT_DEVICE float capped(const Attention& call, float score) {
  return call.soft_cap * tanhf(score / call.soft_cap);
}

// What one row makes of a task's tokens, which are counted in steps from the task's first.
struct RowView {
  int first_visible;
  int last_visible;
  int position;
  float slope;

  KVCONTRACT_DEVICE float logit(float score, int step) const {
    return step < first_visible || step > last_visible
               ? -INFINITY
               : score - slope * static_cast<float>(position - step);
  }
};

KVCONTRACT_DEVICE RowView view_of(const Attention& call, const Task& task, const QueryRow& row) {
  const int position = row.position - task.first_token;
  return {static_cast<int>(call.first_visible(row.position)) - task.first_token,
          std::min(position, task.tokens - 1), position,
          call.alibi_slopes.empty() ? 0 : call.alibi_slopes[row.query_head]};
}

// exp(logit - largest), which is 0 and not NaN for a row that has seen nothing yet.
KVCONTRACT_DEVICE float weight_of(float logit, float largest) {
  return expf(logit - (largest == -INFINITY ? 0 : largest));
}

}  // namespace kvcontract::cuda
