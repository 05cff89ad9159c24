#pragma once

#include <istream>
#include <memory>
#include <string>
#include <vector>

#include "core/value.h"
#include "explain/logged_error.h"

namespace kvcontract {

struct LogScan {
  std::vector<LoggedError> errors;  // the first few that differ, in order
  Value::Map facts;                 // the quantities that the log prints of the model that failed
};

class LogPatterns;

class LogScanner {
 public:
  // `assertions` are further RE2 patterns to look for.
  explicit LogScanner(const std::vector<std::string>& assertions = {});

  // Streams a log of any size in constant memory. Throws InputError if it cannot be read.
  LogScan scan(std::istream& log, const std::string& name) const;

 private:
  std::shared_ptr<LogPatterns> patterns_;
};

}  // namespace kvcontract
