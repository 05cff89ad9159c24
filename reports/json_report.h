#pragma once

#include <string>
#include <vector>

#include "core/report.h"

namespace kvcontract {

// The document that docs/report.schema.json describes.
std::string json_report(const std::vector<Report>& reports);

}  // namespace kvcontract
