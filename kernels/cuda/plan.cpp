#include "kernels/cuda/plan.h"

#include <algorithm>

#include "core/checked.h"

namespace kvcontract::cuda {
namespace {

// Splits are whole tiles of either kernel. The longest leaves them room to count tokens in an int.
constexpr std::int64_t split_unit_tokens = 64;
constexpr std::int64_t most_split_units = 1 << 14;

// Each tile with every token that any of its rows sees.
std::vector<Task> unsplit_tasks(const Attention& call) {
  const std::int64_t group_size = call.query_heads / call.cache.kv_heads;
  std::vector<Task> tasks;
  std::int64_t first_query = 0;
  for (std::int64_t sequence = 0; sequence < call.batch_size(); ++sequence) {
    const int first_position = call.seq_lens[sequence] - call.query_lens[sequence];
    const std::int64_t rows = call.query_lens[sequence] * group_size;
    for (std::int64_t kv_head = 0; rows > 0 && kv_head < call.cache.kv_heads; ++kv_head) {
      // Later queries see more tokens, and the longest tasks should start first.
      for (std::int64_t tile = ceil_div(rows, tile_rows) - 1; tile >= 0; --tile) {
        const std::int64_t first_row = tile * tile_rows;
        const std::int64_t end_row = std::min(first_row + tile_rows, rows);
        const std::int64_t first = call.first_visible(first_position + first_row / group_size);
        const std::int64_t last = first_position + (end_row - 1) / group_size;
        tasks.push_back({.tile = {sequence, kv_head, first_query, first_row, first_position,
                                  static_cast<int>(end_row - first_row)},
                         .first_token = static_cast<int>(first),
                         .tokens = static_cast<int>(last + 1 - first)});
      }
    }
    first_query += call.query_lens[sequence];
  }
  return tasks;
}

std::int64_t shortest_split(const std::vector<Task>& unsplit, std::int64_t most_tasks) {
  std::int64_t least = 1;
  std::int64_t most = most_split_units;
  while (least < most) {
    const std::int64_t units = (least + most) / 2;
    std::int64_t tasks = 0;
    for (const Task& task : unsplit) tasks += ceil_div(task.tokens, units * split_unit_tokens);
    if (tasks <= most_tasks) {
      most = units;
    } else {
      least = units + 1;
    }
  }
  return least * split_unit_tokens;
}

}  // namespace

Plan plan_attention(const Attention& call, std::int64_t resident_tasks) {
  const std::vector<Task> unsplit = unsplit_tasks(call);
  const std::int64_t waves = ceil_div(std::ssize(unsplit), resident_tasks);
  const std::int64_t split_tokens = shortest_split(unsplit, waves * resident_tasks);
  Plan plan;
  for (const Task& whole : unsplit) {
    const auto splits = static_cast<int>(ceil_div(whole.tokens, split_tokens));
    plan.tiles.push_back({whole.tile, splits, plan.partials});
    plan.most_rows = std::max(plan.most_rows, whole.tile.rows);
    for (std::int64_t step = 0; step < whole.tokens; step += split_tokens) {
      plan.tasks.push_back({.tile = whole.tile,
                            .first_token = static_cast<int>(whole.first_token + step),
                            .tokens = static_cast<int>(std::min(split_tokens, whole.tokens - step)),
                            .first_partial = plan.partials});
      plan.partials += whole.tile.rows;
    }
  }
  return plan;
}

}  // namespace kvcontract::cuda
