// What a report says of the settings themselves.
#pragma once

#include "core/report.h"
#include "resolve/resolved.h"

namespace kvcontract {

// A --set that beats a file gets a note, so that it cannot change a verdict unseen.
void note_overrides(const Resolved& resolved, Report& report);

// A contract's rules pass over a dtype or a back end that it does not describe. That may be a new
// one or a slip, so each is listed as not checked, unless a finding has blamed it.
void list_unknown_values(const Resolved& resolved, Report& report);

// With no runtime, nothing limits a --set such as tensor_parallel, so it cannot pass.
void list_unchecked_settings(const Deployment& deployment, Report& report);

}  // namespace kvcontract
