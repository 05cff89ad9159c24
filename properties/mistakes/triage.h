// A user's kernel may remember earlier calls, or be wrong only at times. This finds out which, so
// that a replay fails as the search did.
#pragma once

#include <vector>

#include "properties/search.h"

namespace kvcontract {

// Shrinks the failure of an isolated kernel, and confirms it in a new process. `history` is what
// the failing process had run before. The stages share about `seconds`.
void triage(Counterexample& failure, const std::vector<Case>& history,
            const Implementation& implementation, const Space& space, double seconds);

}  // namespace kvcontract
