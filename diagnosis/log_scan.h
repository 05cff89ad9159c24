#pragma once

#include <istream>
#include <string>
#include <string_view>
#include <vector>

#include "core/value.h"
#include "diagnosis/logged_error.h"

namespace kvcontract {

struct LogScan {
  std::vector<LoggedError> errors;  // the first few that differ, in order
  Value::Map facts;                 // the quantities that the log prints
};

// Streams a log of any size in constant memory. `assertions` are further RE2 patterns to look for.
// Throws InputError if the log cannot be read.
LogScan scan_log(std::istream& log, const std::string& name,
                 const std::vector<std::string>& assertions);

// An RE2 pattern for this text as a log may hold it.
std::string pattern_of_text(std::string_view text);

}  // namespace kvcontract
