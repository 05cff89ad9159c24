#pragma once

#include <cstdint>
#include <vector>

#include "explain/logged_error.h"
#include "explain/size_pairs.h"

namespace kvcontract {

// A known mistake that gives the two sizes of a clash.
struct Reading {
  SizePair pair;  // its products are those of the clash, free factors included
  bool left_is_right = false;
  std::int64_t guessed_shards = 0;  // the tensor_parallel that it needs, if nothing states one
  bool is_exact = false;            // it takes no free factor, and no guess at the shards
  bool is_printed = false;          // the log prints the wrong value as the quantity's
};

// One for each cause that fits, the likeliest first and with its confidence set.
std::vector<Reading> rank_readings(const LoggedError& error, ModelSizes& model);

}  // namespace kvcontract
