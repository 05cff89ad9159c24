// Chooses a toy's sizes, one at a time, until no change of one makes it better.
#pragma once

#include <functional>

#include "resolve/deployment.h"

namespace kvcontract {

// The deployment in which a config with these keys is the model. It may throw InputError.
using Deploy = std::function<Deployment(const Value& keys)>;

// The keys of the best toy of `source`, whose one model is a config that lacks nothing. `wanted`
// maps model quantities to the values that they must have. Throws InputError if they cannot, or if
// a kind of layer is lost. The runtime's rules may still be broken, if no sizes keep them.
Value search_for_toy(const Deployment& source, const Dialect& dialect, const Value::Map& wanted,
                     const Deploy& deploy);

}  // namespace kvcontract
