#pragma once

#include <vector>

#include "checks/request.h"
#include "contracts/library.h"
#include "core/report.h"

namespace kvcontract {

// The request's model under every runtime, with the tensor-parallel degrees that work on each.
std::vector<Report> check_on_every_runtime(Library& library, const Request& request);

}  // namespace kvcontract
