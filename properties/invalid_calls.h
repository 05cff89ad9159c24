// Breaks one rule of a valid call, by as little as possible, and says what is now wrong with it.
// `seed` picks the rule, and the arena keeps any new arrays. Empty if no rule can be broken.
#pragma once

#include <cstdint>
#include <string>

#include "kernels/operations.h"
#include "properties/cases/arena.h"

namespace kvcontract {

std::string spoil(Attention& call, Arena& arena, std::int64_t seed);
std::string spoil(Append& call, Arena& arena, std::int64_t seed);
std::string spoil(CopyBlocks& call, Arena& arena, std::int64_t seed);
std::string spoil(Roll& call, Arena& arena, std::int64_t seed);
std::string spoil(Resize& call, Arena& arena, std::int64_t seed);
std::string spoil(Merge& call, Arena& arena, std::int64_t seed);

}  // namespace kvcontract
