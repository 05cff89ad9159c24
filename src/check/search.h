// The one way to try another value: cheaply on one condition, or in full on every comparison.
// A value that a contract cannot take is passed over.
#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <string>

#include "check/compare.h"

namespace kvcontract {

// The first `most` of the candidates for which `works` is true, while the scope supposes each.
Value::List values_that_work(Scope& scope, const std::string& name, const Value::List& candidates,
                             const std::function<bool(const Value&)>& works,
                             std::size_t most = std::numeric_limits<std::size_t>::max());

// Empty if less can be checked after the change than before.
std::optional<Checked> try_change(const Checked& before, const Overlay& change,
                                  const LayerSample& sample = {});

}  // namespace kvcontract
