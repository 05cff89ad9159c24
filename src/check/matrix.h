#pragma once

#include <vector>

#include "core/report.h"
#include "language/library.h"
#include "resolve/request.h"

namespace kvcontract {

// The request's model under every runtime, with the tensor-parallel degrees that work on each.
std::vector<Report> check_on_every_runtime(const Library& library, const Request& request);

}  // namespace kvcontract
