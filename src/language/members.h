// Checks what follows a dot, where the members are known: flags, a module's functions, and so on.
#pragma once

#include <string>
#include <vector>

#include "language/library.h"

namespace kvcontract {

// Throws InputError at the first member that its structure lacks, and at a word that is compared
// with something that can never be that word. `flags` are those of all the contract's releases.
void check_members(const Contract& contract, const ByName<Flag>& flags, const Library& library);

}  // namespace kvcontract
