#pragma once

#include <span>

#include "core/report.h"
#include "core/secrets.h"

namespace kvcontract {

// Masks every text of the report that may be a user's. A format renders only masked reports.
void mask_secrets(const Secrets& secrets, std::span<Report> reports);

}  // namespace kvcontract
