#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "properties/cases/case.h"
#include "properties/cases/space.h"

namespace kvcontract {

// Numbers from `least` to below `value`: the smallest few, round ones, and ever nearer ones.
std::set<std::int64_t> numbers_below(std::int64_t value, std::int64_t least);

struct Step {
  Case test;
  int move = 0;  // what was simplified: the same number for the same thing, in every case
};

// The well-formed cases of the space that are one step simpler, the boldest steps first. No chain
// of steps goes on for ever. They may still break a contract's rules.
//
// The moves before `from.move` come last, since they have just failed.
std::vector<Step> simpler_cases(const Space& space, const Step& from);

}  // namespace kvcontract
