#pragma once

#include <string_view>
#include <vector>

#include "properties/search.h"

namespace kvcontract {

// The descriptions of the known mistakes that reproduce what the kernel does.
//
// On a tiny case many mistakes give the same output, so one is named only if it also does as the
// kernel does, right or wrong, on the case before shrinking and on fresh ones from the space.
std::vector<std::string_view> matching_mistakes(const Implementation& implementation,
                                                const Space& space, const Counterexample& failure);

// The least coarse arithmetic that would account for the failure, if it were declared.
std::optional<Precision> excusing_precision(const Implementation& implementation,
                                            const Space& space, const Counterexample& failure);

}  // namespace kvcontract
