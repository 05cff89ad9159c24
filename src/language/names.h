#pragma once

#include <string>
#include <vector>

#include "language/contract.h"
#include "language/dialect.h"

namespace kvcontract {

// Throws InputError at the first name or axis that the contract uses and nothing defines. This way
// a typing mistake shows at once, and not when some rare model first takes that branch.
void check_names(const Contract& contract, const std::vector<std::string>& built_in);
void check_names(const Dialect& dialect);

}  // namespace kvcontract
