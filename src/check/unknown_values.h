#pragma once

#include "core/report.h"
#include "language/runtime_scope.h"

namespace kvcontract {

// A contract's rules pass over a dtype or a back end that it does not describe. That may be a new
// one or a slip, so each is listed as not checked, unless a finding has blamed it.
void list_unknown_values(RuntimeScope& runtime, Report& report);

}  // namespace kvcontract
