#pragma once

#include "core/evidence.h"
#include "core/report.h"

namespace kvcontract {

// Reports a missing shard, data that is cut short, and weights of a type that we cannot size.
// `headers_only` says that the data is absent on purpose.
void check_whole(const Document& document, bool headers_only, Report& report);

}  // namespace kvcontract
