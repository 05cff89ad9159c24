// Divides attention into tasks, so that the device is busy however few sequences there are.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/cuda/launches.h"

namespace kvcontract::cuda {

struct Plan {
  std::vector<SplitTile> tiles;
  std::vector<Task> tasks;
  std::int64_t partials = 0;
  int most_rows = 0;  // in a tile
};

// For a valid call, on a device that runs `resident_tasks` at once. Splits are as short as they can
// be without adding a wave of tasks, since a last wave that is nearly empty leaves memory idle.
Plan plan_attention(const Attention& call, std::int64_t resident_tasks);

}  // namespace kvcontract::cuda
