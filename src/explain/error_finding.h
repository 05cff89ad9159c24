#pragma once

#include "core/finding.h"
#include "explain/logged_error.h"
#include "explain/size_pairs.h"

namespace kvcontract {

// What the numbers of a library's error are made of, and which mistakes fit them. `error` must
// have a message.
Finding diagnose_error(const LoggedError& error, ModelSizes& model);

}  // namespace kvcontract
