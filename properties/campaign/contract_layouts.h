// A runtime's contract, as the judge of cases and the source of their layouts.
#pragma once

#include "properties/cases/layouts.h"
#include "resolve/resolved.h"

namespace kvcontract {

// Refuses a case that breaks one of the contract's rules, and else places its cache as the
// contract's axes say. The deployment's library must outlive the result, and no other thread may
// use that library during a call.
LayoutSource contract_layouts(const Deployment& deployment);

// False if the cache has one block for each sequence, sized by the batch and the longest sequence.
// Throws InputError if the contract has no cache that a kernel could take.
bool has_pages(const Deployment& deployment);

}  // namespace kvcontract
