#pragma once

#include <vector>

#include "properties/cases/case.h"

namespace kvcontract {

// Fewer steps, or as many with smaller numbers, the boldest changes first. Some may be illegal.
std::vector<std::vector<CacheStep>> simpler_steps(const std::vector<CacheStep>& steps);

}  // namespace kvcontract
