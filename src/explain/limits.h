// Errors in which no two sizes clash, but one is refused.
#pragma once

#include "core/finding.h"
#include "explain/known_sizes.h"
#include "explain/logged_error.h"

namespace kvcontract {

// A kernel does not take a value.
Finding diagnose_limit(const LoggedError& error, const LayerSizes& layers);

// One number does not divide another.
Finding diagnose_division(const LoggedError& error, const LayerSizes& layers);

}  // namespace kvcontract
