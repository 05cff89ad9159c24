#pragma once

#include <vector>

#include "properties/case.h"
#include "properties/space.h"

namespace kvcontract {

struct Step {
  Case test;
  int move = 0;  // what was simplified: the same number for the same thing, in every case
};

// The well-formed cases of the space that are one step simpler, the boldest steps first. No chain
// of steps goes on for ever. They may still break a contract's rules.
//
// The moves before `from.move` come last, since they have just been tried in vain.
std::vector<Step> simpler_cases(const Space& space, const Step& from);

}  // namespace kvcontract
