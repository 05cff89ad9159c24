#pragma once

#include <cstdint>
#include <vector>

#include "check/ranking.h"
#include "explain/clashes.h"
#include "explain/size_pairs.h"

namespace kvcontract {

// A known mistake that gives the two sizes of a clash.
struct Reading {
  SizePair pair;  // its products are those of the clash, free factors included
  bool left_is_right = false;
  std::int64_t guessed_shards = 0;  // the tensor_parallel that it needs, if nothing states one
  Clash clash;
  Objections objections;

  bool is_exact() const { return !objections.needs_free_factor && !objections.guesses_shards; }
};

// One for each cause that fits, the likeliest first and with its confidence set.
std::vector<Reading> rank_readings(const LoggedError& error, ModelSizes& model);

}  // namespace kvcontract
