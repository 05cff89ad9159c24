#pragma once

#include <string>
#include <vector>

#include "contracts/contract.h"
#include "contracts/dialect.h"

namespace kvcontract {

// Throws InputError at the first name or axis that the contract uses and nothing defines. This way
// a typing mistake shows at once, and not when some rare model first takes that branch.
void check_names(const Contract& contract, const std::vector<std::string>& built_in);
void check_names(const Dialect& dialect);

}  // namespace kvcontract
