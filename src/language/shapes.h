// From a contract's axes to sizes.
#pragma once

#include <string>
#include <vector>

#include "core/shape.h"
#include "language/scope.h"

namespace kvcontract {

// The forms that a tensor may have: one, or several if a condition cannot be told. None if the
// tensor does not exist.
std::vector<const Form*> possible_forms(Scope& scope, const std::vector<Form>& forms);

// The size of an entry of the contract's `axes`, or of a number.
Size axis_size(Scope& scope, const std::string& name);

Factor factor_of(Scope& scope, const AxisTerm& term);
FactoredShape shape_of(Scope& scope, const Form& form);

// Empty if nothing states it.
std::string dtype_of(Scope& scope, const Tensor& tensor);
Size bytes_of(Scope& scope, const Tensor& tensor, const FactoredShape& shape);

}  // namespace kvcontract
