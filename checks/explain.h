#pragma once

#include <istream>
#include <string>

#include "checks/request.h"
#include "contracts/library.h"
#include "core/report.h"

namespace kvcontract {

// A finding for each shape error in the log, the first one first. With none, or with bad input, the
// report is blocked. Throws InputError for a bad flag.
Report explain(Library& library, const Request& request, std::istream& log,
               const std::string& log_name);

}  // namespace kvcontract
