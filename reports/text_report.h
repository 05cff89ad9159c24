#pragma once

#include <string>
#include <vector>

#include "core/report.h"

namespace kvcontract {

struct TextOptions {
  bool colour = false;
  bool with_needs = false;  // the model, its tensors and their memory, as `report` shows them
};

std::string text_report(const std::vector<Report>& reports, const TextOptions& options);

}  // namespace kvcontract
