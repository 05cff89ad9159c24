#pragma once

#include <span>

#include "core/report.h"
#include "core/value.h"

namespace kvcontract {

// Makes a note of each finding whose rule has a reason in `waivers`. A waiver that none of the
// reports needs is a warning in the first. What is unmodelled can be waived too, but not what
// could not be read.
void apply_waivers(const Value::Map& waivers, std::span<Report> reports);

}  // namespace kvcontract
