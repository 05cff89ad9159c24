#pragma once

#include <vector>

#include "properties/case.h"
#include "properties/space.h"

namespace kvcontract {

// The well-formed cases of the space that are one step simpler, the boldest steps first. No chain
// of steps goes on for ever. They may still break a contract's rules.
std::vector<Case> simpler_cases(const Space& space, const Case& test);

}  // namespace kvcontract
