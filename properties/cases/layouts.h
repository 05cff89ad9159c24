// Where a case's cache lies: on which ranks, and in what order.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/cache_layout.h"
#include "properties/cases/case.h"

namespace kvcontract {

struct Layouts {
  std::vector<CacheLayout> by_rank;  // of the case's layer, one for each tensor shard
  std::string refusal;               // if there are none: the rule that the case breaks
};

// Several threads may call it at once.
using LayoutSource = std::function<Layouts(const Case&)>;

// The layout that `test.layout` picks: any axis order, K and V fused or apart, the channel axis
// split or whole. 0 is [num_blocks, block_size, kv_heads, length] twice.
Layouts any_layout(const Case& test);

// One rank's share of the heads.
struct Shard {
  CacheLayout layout;
  std::int64_t first_kv_head = 0;
  std::int64_t first_query_head = 0;
  std::int64_t query_heads = 0;
};

struct Placement {
  std::vector<Shard> shards;
  std::string refusal;  // if there are none
};

// The source may refuse any case, and lays out those whose `layout` is 0.
// Ranks hold consecutive KV heads, or else each holds a copy of one and part of its query heads.
Placement place(const Case& test, const LayoutSource& source);

}  // namespace kvcontract
