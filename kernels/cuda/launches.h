// The arguments of each kernel, whose pointers are all to device memory.
//
// Attention takes two launches. In the first, each task attends one tile of queries to one split of
// their tokens, and leaves a partial softmax. The second combines the splits.
#pragma once

#include <cstdint>
#include <span>
#include <variant>

#include "kernels/cuda/simt.h"
#include "kernels/operations.h"

namespace kvcontract::cuda {

inline constexpr int tile_rows = 16;

// A row is one query head of one query. A sequence's rows for one KV head are numbered query by
// query, and a tile is a run of them: so in decode it is the group that shares the KV head.
struct QueryTile {
  std::int64_t sequence = 0;
  std::int64_t kv_head = 0;
  std::int64_t first_query = 0;  // the sequence's, in the batch
  std::int64_t first_row = 0;
  int first_position = 0;  // of the sequence's first query
  int rows = 0;
};

struct Task {
  QueryTile tile;
  int first_token = 0;
  int tokens = 0;                  // at least one
  std::int64_t first_partial = 0;  // it leaves one for each row
};

// A tile's splits have their partials one after another. A tile that sees no token has none.
struct SplitTile {
  QueryTile tile;
  int splits = 0;
  std::int64_t first_partial = 0;
};

// Weights are exp(logit - largest_logit).
struct Softmax {
  float largest_logit;
  float total_weight;
};

struct Partials {
  Softmax* softmaxes = nullptr;      // [partials]
  float* weighted_values = nullptr;  // [partials, value length], not yet divided by the total
};

struct AttentionTasks {
  Attention call;
  std::span<const Task> tasks;
  Partials partials;
};

// In each kernel, `resident_blocks` is how many blocks a multiprocessor must be able to hold.

// A warp for each task. Keys and values have at most `Length` channels.
template <Element Type, int Length>
struct AttendOnTensorCores : AttentionTasks {
  static constexpr int resident_blocks = Length <= 64 ? 3 : 2;
  static constexpr int tasks_per_block = block_warps;
};

// A block for each task.
struct AttendAnyCache : AttentionTasks {
  static constexpr int resident_blocks = 4;
  static constexpr int tasks_per_block = 1;
};

// A warp for each of `most_rows` rows of each tile.
struct CombineSplits {
  static constexpr int resident_blocks = 8;
  Attention call;
  std::span<const SplitTile> tiles;
  int most_rows = 0;
  Partials partials;
};

// A warp for each KV head of each token.
struct AppendRows {
  static constexpr int resident_blocks = 8;
  Append call;
};

struct Launch {
  std::variant<AttendOnTensorCores<Element::f16, 64>, AttendOnTensorCores<Element::f16, 128>,
               AttendOnTensorCores<Element::bf16, 64>, AttendOnTensorCores<Element::bf16, 128>,
               AttendAnyCache, CombineSplits, AppendRows>
      kernel;
  std::int64_t blocks = 0;
};

}  // namespace kvcontract::cuda
